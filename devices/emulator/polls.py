"""Find the loads that a kernel uses as atomics without saying so. Any other load may race."""

from collections.abc import Iterable, Iterator, Sequence

from tilefuzz.devices.emulator.accumulators import moves_among, reachable
from tilefuzz.devices.emulator.effects import BRANCHES, JUMP, Effects, effects_of
from tilefuzz.devices.emulator.syntax import registers_in

Body = Sequence[Effects | str]


def with_polls(body: Body, instructions: Sequence[Effects]) -> Body:
    """Make atomic the volatile loads of a kernel that spins on one, and a load that seeds a loop of `cas`."""
    opcodes = {item.instruction.opcode for item in instructions}
    swaps = {opcode for opcode in opcodes if ".cas" in opcode}
    polls = any(opcode.startswith("ld.volatile") for opcode in opcodes) and spins(body)
    if not (swaps or polls):
        return body
    expected = registers_in(
        operand
        for item in instructions
        if item.instruction.opcode in swaps
        for operand in item.instruction.operands[2:3]
    )
    guesses = reachable(set(expected), [(result, source) for source, result in moves_among(instructions)])

    def strengthened(item: Effects) -> Effects:
        opcode = item.instruction.opcode
        is_poll = polls and opcode.startswith("ld.volatile")
        if not is_poll and (not opcode.startswith("ld.") or guesses.isdisjoint(item.writes)):
            return item
        return effects_of(
            item.instruction._replace(opcode="ld.relaxed" + opcode[2:].replace(".volatile", ""))
        )

    return [item if isinstance(item, str) else strengthened(item) for item in body]


def spins(body: Body) -> bool:
    labels = {item: position for position, item in enumerate(body) if isinstance(item, str)}
    loops = list(loops_of(body, labels))
    for position, item in enumerate(body):
        if not isinstance(item, str) and item.instruction.opcode.startswith("ld.volatile"):
            loop = min((loop for loop in loops if position in loop), key=len, default=range(0))
            inner_labels = [label for label, place in labels.items() if place in loop[1:]]
            if decides_exit(item, body[position + 1 : loop.stop], inner_labels):
                return True
    return False


def loops_of(body: Body, labels: dict[str, int]) -> Iterator[range]:
    for position, item in enumerate(body):
        if not isinstance(item, str) and item.instruction.opcode in BRANCHES:
            for target in item.instruction.operands:
                if isinstance(target, str) and labels.get(target, position) < position:
                    yield range(labels[target], position + 1)


def decides_exit(load: Effects, rest: Iterable[Effects | str], inner_labels: list[str]) -> bool:
    """Tell whether a load's value reaches a branch, in the rest of its loop, that repeats or leaves it."""
    reached = set(load.writes)
    for item in rest:
        if not isinstance(item, str) and not reached.isdisjoint(item.reads):
            if item.spec is JUMP and not any(label in item.instruction.operands for label in inner_labels):
                return True
            reached.update(item.writes)
    return False
