"""`atom` and `red`. Lanes that meet at one address take their turns in order."""

import re

import numpy as np

from tilefuzz.devices.emulator.arrays import differs_from_previous, ranges
from tilefuzz.devices.emulator.decoder import Decoder, OperandError, Spec, Specs, operands_of, result_names
from tilefuzz.devices.emulator.instructions.accesses import HINT, SCOPE, SPACE, note_poll, space_among
from tilefuzz.devices.emulator.instructions.ordering import Ordering, Semantics
from tilefuzz.devices.emulator.lanes import Lanes
from tilefuzz.devices.emulator.log import Site, Strength
from tilefuzz.devices.emulator.operation import UNSIGNED, Bits, Compute, spread
from tilefuzz.devices.emulator.references import Reference, Span, peek, whole_words
from tilefuzz.devices.emulator.rounding import FLOAT_TYPES, element_type, format_of
from tilefuzz.devices.emulator.syntax import Instruction

# From the old value and the operands, the new value.
UPDATES: dict[str, Compute] = {
    "add": np.add,
    "min": np.fmin,
    "max": np.fmax,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "inc": lambda old, bound: np.where(old >= bound, 0, old + 1),
    "dec": lambda old, bound: np.where((old == 0) | (old > bound), bound, old - 1),
    "exch": lambda _, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
}
UPDATE = "|".join(UPDATES)
TYPE = r"[bsu](?:16|32|64)|f32|f64|b?f16(?:x2)?"


def in_turn(update: Compute, old: Bits, operands: list[Bits], starts: Bits) -> Bits:
    """Give the value after each update. Those of one address are neighbours, and begin at `starts`."""
    after, counts = np.empty_like(old), np.diff(starts, append=len(old))
    if isinstance(update, np.ufunc) and len(starts) < counts.max():
        for start, end in zip(starts.tolist(), (starts + counts).tolist(), strict=True):
            terms = np.concatenate([old[start : start + 1], operands[0][start:end]])
            after[start:end] = update.accumulate(terms, dtype=old.dtype)[1:]
        return after
    rows, values, turns = starts, old[starts], 0
    while len(rows):
        after[rows] = values = update(values, *(operand[rows] for operand in operands)).astype(old.dtype)
        counts, turns = counts - 1, turns + 1
        # Threads that spin on a lock soon change nothing more.
        if turns == 2 and counts.max() > turns:
            rest = ranges(rows + 1, counts, 1)
            after[rest] = held = values.repeat(counts)
            if update(held, *(operand[rest] for operand in operands)).tobytes() == held.tobytes():
                break
        rows, values, counts = rows[counts > 0] + 1, values[counts > 0], counts[counts > 0]
    return after


def apply_updates(
    lanes: Lanes,
    reference: Reference,
    span: Span,
    kind: tuple[str, str],
    operands: list[Bits],
    poison: Bits | None,
) -> tuple[Bits, Bits | None, bool]:
    """Update each element, and give its old value, the poison of that, and whether memory changed.

    `kind` names the operation and the type. `poison` is that of the operands.
    """
    (update, name), width = kind, 8 * span.size
    dtype, order = element_type(name), span.pieces.argsort(kind="stable")
    who = lanes.active if span.lanes is None else span.lanes
    span = Span(span.region, span.size, span.pieces[order], who[order])
    is_first = differs_from_previous(span.pieces)
    starts, group = is_first.nonzero()[0], is_first.cumsum() - 1
    last = np.append(starts[1:], len(order))[group] - 1
    old, was_poison = peek(span)
    is_word_swap, beside = update == "cas" and reference.is_word_atomic, None
    if is_word_swap and was_poison is not None:
        beside, was_poison = was_poison ^ whole_words(was_poison), whole_words(was_poison)
    # In global memory, a sum of f32 flushes subnormals.
    flushes = kind == ("add", "f32") and span.region.space == "global"
    flush = format_of(name).flushed if flushes else lambda bits: bits
    typed = [flush(operand[order]).view(dtype) for operand in operands]
    after = flush(in_turn(UPDATES[update], flush(old).view(dtype), typed, starts).view(UNSIGNED[width]))
    seen, seen_poison, new_poison = np.empty_like(old), None, None
    seen[order] = np.where(is_first, old, np.roll(after, 1))
    if poison is not None or was_poison is not None:
        before = np.zeros(len(old), bool) if was_poison is None else was_poison != 0
        given = np.zeros(len(old), bool) if poison is None else poison[order] != 0
        spoilt = in_turn(UPDATES["exch"] if update == "exch" else np.logical_or, before, [given], starts)
        seen_poison, new_poison = np.empty_like(old), spread(spoilt[last], width)
        seen_poison[order] = spread(np.where(is_first, before, np.roll(spoilt, 1)), width)
    if beside is not None and new_poison is not None:
        # An undefined part of the word stays so, unless the swap has changed it.
        new_poison |= np.where((after[last] ^ old) & beside, 0, beside).astype(new_poison.dtype)
    reference.write(
        lanes, span, after[last], new_poison, flipped=after ^ seen[order] if is_word_swap else None
    )
    return seen, seen_poison, bool((after[last] != old).any())


def build_atomic(decoder: Decoder, instruction: Instruction, mnemonic: str) -> None:
    qualifiers, text = instruction.opcode.split(".")[1:], instruction.text
    updates, names = ([each for each in qualifiers if re.fullmatch(p, each)] for p in (UPDATE, TYPE))
    if len(updates) != 1 or len(names) != 1:
        raise OperandError
    kind = updates[0], names[0].removesuffix("x2")
    if kind[1] in FLOAT_TYPES and kind[0] not in ("add", "min", "max"):
        raise OperandError
    count = next((int(each[1]) for each in qualifiers if re.fullmatch(r"v\d", each)), 1)
    element = element_type(kind[1]).itemsize
    width = 8 * element * (2 if names[0].endswith("x2") else 1)
    size, returns = count * width // 8, mnemonic == "atom"
    operands = operands_of(instruction, 2 + returns + (kind[0] == "cas"), optional=1)
    results = result_names(operands[0], width, count) if returns else []
    is_used = not decoder.used.isdisjoint(results)
    pointer = decoder.pointer(operands[returns])
    sources = [decoder.sources(operand, width, count) for operand in operands[returns + 1 :]]
    reference = Reference(Site(text, True, strength=Strength.ATOMIC), space_among(qualifiers), size)
    semantics = Semantics.of(qualifiers, reads=is_used, writes=True)

    def elements(rows: Bits) -> Bits:
        return rows.reshape(-1).view(UNSIGNED[8 * element])

    def step(lanes: Lanes) -> None:
        whole = reference.at(lanes, pointer)
        span = whole.split(element, lanes)
        given = [lanes.stacked(names, axis=1) for names in sources]
        poisons = [elements(poison) for _, poison in given if poison is not None]
        poison = np.bitwise_or.reduce(poisons) if poisons else None
        old, poison, changed = apply_updates(
            lanes, reference, span, kind, [elements(v) for v, _ in given], poison
        )
        lanes.unit(Ordering).access(lanes, whole, semantics)
        if is_used:
            poison = None if poison is None else poison.view(UNSIGNED[width]).reshape(-1, count).T
            lanes.assign_rows(results, old.view(UNSIGNED[width]).reshape(-1, count).T, poison)
            if not changed:
                note_poll(lanes, span, text)

    decoder.steps.append(step)


# The qualifiers come in any order.
QUALIFIERS = (
    rf"(?:\.(?:relaxed|acquire|release|acq_rel|noftz|v[248]|{SCOPE}|{SPACE}|{HINT}|{UPDATE}|{TYPE}))+"
)
SPECS: Specs = {
    f"(atom){QUALIFIERS}": Spec(build_atomic),
    f"(red){QUALIFIERS}": Spec(build_atomic, results=0),
}
