"""What a store or an atomic does: in a source case by the rules of validity, in a stage lane by lane."""

from collections.abc import Callable

from tilefuzz.ir.expressions import Cast, const
from tilefuzz.ir.statements import ATOMIC_OPERATORS, Atomic, Store
from tilefuzz.ir.walk import lanes_of
from tilefuzz.oracles import arithmetic
from tilefuzz.oracles.arithmetic import Poison, Value
from tilefuzz.oracles.evaluator import defined, flat_index, known, meaning, rounds
from tilefuzz.oracles.independence import WRITE, atomic_mode
from tilefuzz.oracles.inexact.values import Inexact, among
from tilefuzz.oracles.machine import Thread
from tilefuzz.oracles.memory import Storage
from tilefuzz.oracles.reductions import Accumulation, Chain, accumulation, exact
from tilefuzz.oracles.violations import ViolationError


def stage_store(store: Store) -> Callable[[Thread], None]:
    name, lanes = store.buffer.name, range(max(map(lanes_of, store.indices), default=1))
    index_of, value_of = flat_index(store.buffer, store.indices), meaning(store.value)

    def run(thread: Thread) -> None:
        pending = []
        for thread.lane in lanes:
            pending.append((index_of(thread), value_of(thread)))
        thread.lane = 0
        for index, value in pending:
            thread.buffers[name].store(index, value, thread.iteration, WRITE)
            if type(value) is Poison:
                thread.machine.poison_stores[name, index] = store

    return run


def source_store(store: Store) -> Callable[[Thread], None]:
    buffer, update = store.buffer, accumulation(store)
    # The one place where a source case's cast may round.
    unrounded = (
        store.value.value if buffer.scope == "param" and isinstance(store.value, Cast) else store.value
    )
    index_of, value_of, source = flat_index(buffer, store.indices), meaning(unrounded), unrounded.dtype

    def run(thread: Thread) -> None:
        storage = thread.buffers[buffer.name]
        assert isinstance(storage, Storage)
        index = index_of(thread)
        thread.accumulation = update
        before = known(value_of(thread), "a store")
        thread.accumulation = None
        value = before if source is buffer.dtype else arithmetic.cast(before, source, buffer.dtype, True)
        if source is not buffer.dtype and arithmetic.could_flush(before, source, buffer.dtype):
            thread.note_subnormal()
        if update and update.op in ("+", "*"):
            value = accumulate(thread, storage, index, update, value, id(store))
        elif storage.chains:
            storage.chains.pop(index, None)
        storage.store(index, value, thread.iteration, update.op if update else thread.write_mode)
        if value is not before and not isinstance(before, Inexact) and rounds(before, value):
            storage.rounded.add(index)
            thread.machine.saturated |= arithmetic.saturates(before, buffer.dtype)

    return run


def accumulate(
    thread: Thread, storage: Storage, index: int, update: Accumulation, new: Value, statement: int | None
) -> Value:
    """Add to an element's chain, and give what to store. With no `statement`, it is an atomic."""
    if isinstance(new, Inexact):
        if (ended := storage.chains.pop(index, None)) and ended.op == update.op == "+":
            return among(new, float(ended.positive - ended.negative), ended.count, ended.dtype)
        return new
    old = storage.peek(index)
    assert isinstance(old, int | float)
    assert isinstance(new, int | float)
    chain = storage.chains.get(index)
    if chain is None or chain.op != update.op:
        chain = storage.chains[index] = Chain(update.op, storage.buffer.dtype)
        chain.add(exact(old))
    if update.op == "+":
        chain.add(exact(new) - exact(old))
    else:
        for term in update.terms:
            chain.add(exact(thread.number(term, "a term")))
    # A compiler may reorder only a statement that comes round again, or the instances of a block.
    is_repeated = statement is None or statement in chain.statements
    is_reduction = is_repeated or any(each.kind == "reduce" for each, _ in thread.iteration)
    if is_reduction and not chain.is_exact_in_every_order():
        element = storage.describe(index)
        raise ViolationError(f"the reduction into {element} rounds or overflows in some order")
    chain.statements.add(statement)
    return new


def scalar_atomic(stmt: Atomic) -> Callable[[Thread], None]:
    buffer, op, mode = stmt.buffer, ATOMIC_OPERATORS.get(stmt.op), atomic_mode(stmt)
    index_of, value_of, where = flat_index(buffer, stmt.indices), meaning(stmt.value), meaning(stmt.where)
    clipped = list(zip(map(meaning, stmt.indices), buffer.shape, strict=True)) if stmt.clips else []
    expected_of = None if stmt.expected is None else meaning(stmt.expected)

    def update(thread: Thread, value: Value, expected: Value | None) -> Value:
        storage, index = thread.buffers[buffer.name], index_of(thread)
        old = storage.load(index, thread.iteration, mode)
        if op:
            value = arithmetic.binary(op, buffer.dtype, old, value, thread.strict)
        elif expected is not None and old != expected:
            value = expected if isinstance(expected, Poison) else old
        if thread.strict and isinstance(storage, Storage):
            if op == "+":
                value = accumulate(thread, storage, index, Accumulation(op, stmt.value, ()), value, None)
            else:
                storage.chains.pop(index, None)
        storage.store(index, value, thread.iteration, mode)
        return old

    def run(thread: Thread) -> None:
        value, expected = value_of(thread), expected_of and expected_of(thread)
        is_inside = all(0 <= defined(index(thread), "an address") < extent for index, extent in clipped)
        old = update(thread, value, expected) if where(thread) and is_inside else const(0, buffer.dtype).value
        if stmt.old is not None:
            thread.variables[stmt.old.name] = old

    return run
