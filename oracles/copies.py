"""What layout copies and transfers mean, element by element."""

import itertools
from collections.abc import Callable
from functools import lru_cache

from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.layouts import Layout, leaves, size
from tilefuzz.ir.statements import Copy, Strided, TiledCopy, Transfer
from tilefuzz.oracles.arithmetic import Poison
from tilefuzz.oracles.evaluator import Evaluator, out_of_bounds
from tilefuzz.oracles.independence import WRITE, Iterations, IterationVector
from tilefuzz.oracles.violations import ViolationError


@lru_cache(maxsize=4)
def positions(layout: Layout) -> list[int]:
    """Where each element of a view lies. The leftmost mode runs fastest."""
    found = [0]
    for extent, stride in zip(leaves(layout.shape), leaves(layout.stride), strict=True):
        found = [at + coordinate * stride for coordinate in range(extent) for at in found]
    return found


def inside(buffer: Buffer, index: int) -> int:
    if not 0 <= index < buffer.size:
        raise out_of_bounds(f"{buffer.name}.flat[{index}]", buffer)
    return index


def run_copy(thread: Evaluator, copy: Copy, spend: Callable[[int], None]) -> None:
    src, dst, pred = copy.src, copy.dst, copy.pred
    atom_size, count = leaves(src.layout.shape)[0], size(src.layout.shape)
    spend(count)
    src_offset, dst_offset = thread.integer(src.offset), thread.integer(dst.offset)
    pred_offset = thread.integer(pred.offset) if pred else 0
    src_positions, dst_positions = positions(src.layout), positions(dst.layout)
    pred_positions = positions(pred.layout) if pred else []
    atoms = Iterations("atoms", "atom", is_checked=thread.strict)
    for first in range(0, count, atom_size):
        iteration = (*thread.iteration, (atoms, first // atom_size))
        if pred:
            flag_index = inside(pred.buffer, pred_offset + pred_positions[first // atom_size])
            flag = thread.buffers[pred.buffer.name].load(flag_index, iteration)
            if isinstance(flag, Poison):
                raise ViolationError(f"{flag.cause}, and that reaches a predicate", flag.verdict)
            if not flag:
                continue
        sources = [src_offset + at for at in src_positions[first : first + atom_size]]
        targets = [dst_offset + at for at in dst_positions[first : first + atom_size]]
        move_atom(thread, copy, sources, targets, iteration)


def move_atom(
    thread: Evaluator,
    copy: Copy | TiledCopy,
    sources: list[int],
    targets: list[int],
    iteration: IterationVector,
) -> None:
    src, dst = copy.src.buffer, copy.dst.buffer
    sources, targets = [inside(src, index) for index in sources], [inside(dst, index) for index in targets]
    if thread.strict:
        require_atom(src, sources)
        require_atom(dst, targets)
    for source, target in zip(sources, targets, strict=True):
        thread.buffers[dst.name].store(
            target, thread.buffers[src.name].load(source, iteration), iteration, WRITE
        )


def require_atom(buffer: Buffer, indices: list[int]) -> None:
    if indices != list(range(indices[0], indices[0] + len(indices))):
        raise ViolationError(f"an atom of {buffer.name} is not contiguous: it has the elements {indices}")
    if indices[0] % len(indices):
        raise ViolationError(
            f"an atom of {len(indices)} elements at {buffer.name}.flat[{indices[0]}] is not aligned"
        )


def run_transfer(thread: Evaluator, transfer: Transfer, spend: Callable[[int], None]) -> None:
    def addressing(access: Strided) -> Callable[[tuple[int, ...]], int]:
        offset, strides = thread.integer(access.offset), [thread.integer(stride) for stride in access.strides]
        return lambda point: inside(access.buffer, offset + sum(map(int.__mul__, point, strides)))

    axes = []
    for extent, mask in zip(transfer.shape, transfer.masks, strict=True):
        low, high = 0, thread.integer(extent)
        if mask:
            low, high = max(low, thread.integer(mask.low)), min(high, thread.integer(mask.high))
        axes.append(range(low, high))
        # The product below spells out each axis before it starts.
        spend(max(0, high - low))
    source, target = addressing(transfer.src), addressing(transfer.dst)
    for point in itertools.product(*axes):
        spend(1)
        value = thread.buffers[transfer.src.buffer.name].load(source(point), thread.iteration)
        thread.buffers[transfer.dst.buffer.name].store(target(point), value, thread.iteration, WRITE)
