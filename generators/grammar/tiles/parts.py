"""Where statements on tiles join a kernel."""

from collections.abc import Callable

from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.draft import Tensor
from tilefuzz.generators.grammar.tiles.frame import Frame

TileFiller = Callable[[Frame], None]


def tile_part(fill: TileFiller, context: Context, is_mixed: bool = False) -> None:
    """Emit a part with tiles. In a kernel that `is_mixed`, it passes data to and from the other parts."""
    inherited = tuple(region.tensor for region in context.sources if _is_complete(region.tensor))
    frame = Frame(context, is_mixed, inherited)
    fill(frame)
    context.emit(*frame.statements)


def _is_complete(tensor: Tensor) -> bool:
    """Tell whether a block could read every element of a tensor."""
    buffer = tensor.buffer
    return buffer.scope in ("param", "global") and tensor.box == tuple((0, size - 1) for size in buffer.shape)
