"""Run generated source and watch the passes, in TVM or in a compiler that bundles its own."""

import linecache
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .channel import running, send

SOURCE_FILE = "<case>"
# These only run other passes, or only pick out the host or the device functions.
CONTAINERS = ("sequential", "_pipeline", "Filter")
Watcher = Callable[[str, Any], None]


class CompilerError(Exception):
    """The compiler raised an exception, which has been sent."""


def execute(source: str) -> dict[str, Any]:
    """Run a module that an adapter wrote. TVMScript reads its functions back through `linecache`."""
    linecache.cache[SOURCE_FILE] = (len(source), None, source.splitlines(keepends=True), SOURCE_FILE)
    namespace = {"__name__": "__case__"}
    exec(compile(source, SOURCE_FILE, "exec", dont_inherit=True), namespace)
    return namespace


def describe(error: BaseException) -> dict[str, str]:
    return {"kind": type(error).__name__, "message": str(error)}


@contextmanager
def reporting_errors(name: str) -> Iterator[None]:
    """Wraps a call of the compiler, named for blame. An exception is sent as the item `error`."""
    running(name)
    try:
        yield
    except Exception as error:
        send(error=describe(error))
        raise CompilerError from error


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
