"""Tell which of a run's races count, by running it again with other values for its racy reads.

Optimisers read ahead of need, and Triton has every thread read a scalar that one of them will update. So a
read races only if its value matters.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tilefuzz.devices.emulator.faults import DeadlockError, KernelError, UndefinedUseError
from tilefuzz.devices.emulator.history import History, Race
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.ir.outcomes import Fault

Buffers = Mapping[str, Bits]
Rerun = Callable[[History], Buffers]


def with_cause(error: KernelError, races: Sequence[Race]) -> Fault:
    """Add a race to the fault that ended a run, since a missing wait may first show in another way."""
    if not races:
        return error.fault
    race = min(races, key=lambda race: (bool(race.reads), not race.is_asynchronous))
    explains = isinstance(error, DeadlockError) and race.is_asynchronous
    outranks = not race.reads and (isinstance(error, DeadlockError) or not error.fault.verdict.is_finding)
    if not (explains or outranks or error.fault.verdict.kind == "wrong code"):
        return error.fault
    first, second = (
        (race.error.fault, error.fault) if explains or outranks else (error.fault, race.error.fault)
    )
    quotes = dict.fromkeys([*first.quote.splitlines(), *second.quote.splitlines()])
    return replace(first, message=f"{first.message}; also, {second.message}", quote="\n".join(quotes))


def harmful_race(races: Sequence[Race], buffers: Buffers, rerun: Rerun) -> Fault | None:
    if certain := [race for race in races if not race.reads]:
        return certain[0].error.fault
    if not races or not reads_matter(races, buffers, rerun):
        return None
    while half := len(races) // 2:
        races = races[:half] if reads_matter(races[:half], buffers, rerun) else races[half:]
    return races[0].error.fault


def reads_matter(races: Sequence[Race], buffers: Buffers, rerun: Rerun) -> bool:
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
