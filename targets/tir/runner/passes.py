"""Watch the passes, in TVM or in a compiler that bundles its own."""

import re
import traceback
from collections.abc import Callable, Collection
from typing import Any

from ...outside.runner.channel import overhead, running, send

# These only run other passes, or only pick out the host or the device functions.
CONTAINERS = ("sequential", "_pipeline", "Filter")
# What most passes that are written in Python call themselves.
UNNAMED = "pass_fn"
Watcher = Callable[[str, Any], None]


def called_name(name: str) -> str:
    """Give a running pass's name, or else the one by which it is being called, as in `mod = Name()(mod)`."""
    if name != UNNAMED:
        return name
    calls = (
        re.search(r"(\w+)\(\)\(\w+\)", frame.line or "") for frame in reversed(traceback.extract_stack())
    )
    return next((call[1] for call in calls if call), UNNAMED)


class Changes:
    """Notes which passes run, and which of them change a function. `are_equal` compares two."""

    def __init__(self, are_equal: Callable[[Any, Any], bool]) -> None:
        self._are_equal = are_equal
        self._before: list[list[Any]] = []
        self._changed: dict[str, bool] = {}

    def before(self, module: Any) -> None:
        with overhead():
            # A pass may change the module in place, but no function that is held here.
            self._before.append(list(module.functions.values()))

    def after(self, name: str, module: Any) -> None:
        with overhead():
            old, name = self._before.pop(), called_name(name)
            if name not in CONTAINERS and not self._changed.get(name):
                new = list(module.functions.values())
                self._changed[name] = len(old) != len(new) or not all(
                    any(self._is_same(each, other) for other in old) for each in new
                )

    def _is_same(self, function: Any, other: Any) -> bool:
        try:
            return bool(function.same_as(other) or self._are_equal(function, other))
        except TypeError:
            # Some annotations cannot be compared, such as those of reducers before TileLang 0.1.14.
            return False

    def send(self) -> None:
        send(watched=list(self._changed), changed_by=[name for name, did in self._changed.items() if did])


def pass_instrument(tvm: Any) -> Callable[..., Any]:
    """A class of instruments that announce each pass, and show its name and result to a watcher."""

    class Instrument:
        def __init__(
            self, watcher: Watcher, changes: Changes | None = None, skipped: Collection[str] = ()
        ) -> None:
            self.watcher, self.changes, self.skipped = watcher, changes, skipped
            self.stack: list[str] = []

        def enter_pass_ctx(self) -> None:
            self.stack.clear()

        def should_run(self, module: Any, info: Any) -> bool:
            return not self.skipped or name_of(info) not in self.skipped

        def run_before_pass(self, module: Any, info: Any) -> None:
            self.stack.append(name_of(info))
            running(self.stack[-1])
            if self.changes:
                self.changes.before(module)

        def run_after_pass(self, module: Any, info: Any) -> None:
            name = self.stack.pop()
            if self.changes:
                self.changes.after(name, module)
            if name not in CONTAINERS:
                self.watcher(name, module)
            # A pass may run others and then go on.
            if not self.stack or self.stack[-1] not in CONTAINERS:
                running(self.stack[-1] if self.stack else "codegen")

    instrument: Callable[..., Any] = tvm.instrument.pass_instrument(Instrument)
    return instrument


def name_of(info: Any) -> str:
    return str(info.name).rpartition(".")[2]
