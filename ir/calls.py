"""What a call takes from its caller."""

from tilefuzz.ir.expressions import Buffer, Var
from tilefuzz.ir.statements import Call
from tilefuzz.ir.walk import declared, walk


def parameters(call: Call) -> tuple[Buffer | Var, ...]:
    """Give the buffers, and then the variables, that the body uses and does not declare."""
    nodes = list(walk(call))
    own = {symbol.name for symbol in map(declared, nodes) if symbol is not None}
    used = dict.fromkeys(node for node in nodes if isinstance(node, Buffer | Var) and node.name not in own)
    return tuple(sorted(used, key=lambda symbol: isinstance(symbol, Var)))
