"""Find a target by name: ours, and those that other packages add through an entry point."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from tilefuzz.ir.outcomes import BrokenEnvironmentError
from tilefuzz.targets import OWN_TARGETS
from tilefuzz.targets.target import Target, UsageError

GROUP = "tilefuzz.targets"


def target_names() -> list[str]:
    return [*OWN_TARGETS, *sorted(entry_points(group=GROUP).names - OWN_TARGETS.keys())]


@cache
def target_class(name: str) -> type[Target]:
    if name in OWN_TARGETS:
        entry = EntryPoint(name, OWN_TARGETS[name], GROUP)
    elif name in target_names():
        entry = entry_points(group=GROUP)[name]
    else:
        raise UsageError(f"there is no target {name!r}; the targets are {', '.join(target_names())}")
    try:
        found = entry.load()
    except Exception as error:  # Another package's import may raise anything.
        raise BrokenEnvironmentError(
            f"The target {name} ({entry.value}) cannot be loaded: {error}"
        ) from error
    if not (isinstance(found, type) and issubclass(found, Target) and getattr(found, "name", "") == name):
        raise BrokenEnvironmentError(f"{entry.value} must be a subclass of Target whose name is {name!r}.")
    return found
