"""All planted faults by name, and how to plant them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from tilefuzz.compiler.faults import lowering, schedule
from tilefuzz.compiler.faults.fault import PlantedFault

FAULTS: Mapping[str, PlantedFault] = {fault.name: fault for fault in (*schedule.FAULTS, *lowering.FAULTS)}


@contextmanager
def planted(names: Iterable[str]) -> Iterator[None]:
    """Give the compiler these faults for the length of a `with`."""
    with ExitStack() as repairs:
        for fault in map(FAULTS.__getitem__, names):
            repairs.callback(setattr, fault.module, fault.function, getattr(fault.module, fault.function))
            setattr(fault.module, fault.function, fault.replacement)
        yield
