"""Watch the passes, in TVM or in a compiler that bundles its own."""

from collections.abc import Callable
from typing import Any

from ...outside.runner.channel import running

# These only run other passes, or only pick out the host or the device functions.
CONTAINERS = ("sequential", "_pipeline", "Filter")
Watcher = Callable[[str, Any], None]


def pass_instrument(tvm: Any) -> Callable[[Watcher], Any]:
    """A class of instruments that announce each pass, and show its name and result to a watcher."""

    class Instrument:
        def __init__(self, watcher: Watcher) -> None:
            self.watcher = watcher
            self.stack: list[str] = []

        def enter_pass_ctx(self) -> None:
            self.stack.clear()

        def run_before_pass(self, module: Any, info: Any) -> None:
            self.stack.append(str(info.name).rpartition(".")[2])
            running(self.stack[-1])

        def run_after_pass(self, module: Any, info: Any) -> None:
            name = self.stack.pop()
            if name not in CONTAINERS:
                self.watcher(name, module)
            # A pass may run others and then go on.
            if not self.stack or self.stack[-1] not in CONTAINERS:
                running(self.stack[-1] if self.stack else "codegen")

    instrument: Callable[[Watcher], Any] = tvm.instrument.pass_instrument(Instrument)
    return instrument
