"""Tell which of a run's races count, by running it again with other values for its racy reads.

Optimisers read ahead of need, and Triton has every thread read a scalar that one of them will update. So a
read races only if its value matters.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tilefuzz.devices.emulator.faults import DeadlockError, KernelError, UndefinedUseError
from tilefuzz.devices.emulator.history import History, Race
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.ir.outcomes import Fault, Verdict

Buffers = Mapping[str, Bits]
Rerun = Callable[[History], Buffers]


def with_cause(error: KernelError, races: Sequence[Race]) -> Fault:
    """A missing wait may first show as an undefined value or a deadlock, and the race then tells why."""
    is_deadlock = isinstance(error, DeadlockError)
    if not races or not (is_deadlock or error.fault.verdict is Verdict.UNINITIALIZED_READ):
        return error.fault
    race = min(races, key=lambda race: bool(race.reads))
    first, second = (race.error.fault, error.fault) if is_deadlock else (error.fault, race.error.fault)
    quotes = dict.fromkeys([*first.quote.splitlines(), *second.quote.splitlines()])
    return replace(first, message=f"{first.message}; also, {second.message}", quote="\n".join(quotes))


def harmful_race(races: Sequence[Race], buffers: Buffers, rerun: Rerun) -> Fault | None:
    if certain := [race for race in races if not race.reads]:
        return certain[0].error.fault
    if not races or not matter(races, buffers, rerun):
        return None
    while half := len(races) // 2:
        races = races[:half] if matter(races[:half], buffers, rerun) else races[half:]
    return races[0].error.fault


def matter(races: Sequence[Race], buffers: Buffers, rerun: Rerun) -> bool:
    distrusted: dict[int, list[Bits]] = {}
    for race in races:
        for time, keys in race.reads.items():
            distrusted.setdefault(time, []).extend(keys)
    try:
        rerun(History(distrusted))
    except UndefinedUseError:
        return len(distrusted) > 1 or late_read_matters(races, distrusted, buffers, rerun)
    except KernelError:
        return True
    return False


def late_read_matters(
    races: Sequence[Race], distrusted: dict[int, list[Bits]], buffers: Buffers, rerun: Rerun
) -> bool:
    """Let one load see the store that overtakes it, as idle threads may in `if load(x): store(x, 0)`."""
    if len(races) > 1 or not races[0].overtaking:
        return True
    try:
        seen = rerun(History(distrusted, races[0].overtaking))
    except KernelError:
        return True
    return any(seen[name].tobytes() != values.tobytes() for name, values in buffers.items())
