"""What a store does: in a source case under the rules of validity, and in a stage lane by lane."""

from collections.abc import Callable

from tilefuzz.ir.expressions import Cast
from tilefuzz.ir.statements import Store
from tilefuzz.ir.walk import lanes_of
from tilefuzz.oracles import arithmetic
from tilefuzz.oracles.arithmetic import Poison, Value, ViolationError
from tilefuzz.oracles.evaluator import defined, flat_index, meaning, rounds
from tilefuzz.oracles.independence import WRITE
from tilefuzz.oracles.machine import Thread
from tilefuzz.oracles.memory import Storage
from tilefuzz.oracles.reductions import Accumulation, Chain, accumulation, exact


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
        before = defined(value_of(thread), "a store")
        value = before if source is buffer.dtype else arithmetic.cast(before, source, buffer.dtype, True)
        if source is not buffer.dtype and arithmetic.could_flush(before, source, buffer.dtype):
            thread.note_subnormal()
        if update and update.op in ("+", "*"):
            accumulate(thread, storage, index, update, value, id(store))
        elif storage.chains:
            storage.chains.pop(index, None)
        storage.store(index, value, thread.iteration, update.op if update else thread.write_mode)
        if value is not before and rounds(before, value):
            storage.rounded.add(index)
            thread.machine.saturated |= arithmetic.saturates(before, buffer.dtype)

    return run


def accumulate(
    thread: Thread, storage: Storage, index: int, update: Accumulation, new: Value, statement: int
) -> None:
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
    is_reduction = statement in chain.statements or any(each.kind == "reduce" for each, _ in thread.iteration)
    if is_reduction and not chain.is_exact_in_every_order():
        element = storage.describe(index)
        raise ViolationError(f"the reduction into {element} rounds or overflows in some order")
    chain.statements.add(statement)
