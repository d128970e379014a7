"""Run generated source, and report the exceptions that a compiler raises."""

import linecache
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .channel import running, send

SOURCE_FILE = "<case>"


class CompilerError(Exception):
    """The compiler raised an exception, which has been sent."""


def execute(source: str) -> dict[str, Any]:
    """Run a module that an adapter wrote. A compiler reads its functions back through `linecache`."""
    linecache.cache[SOURCE_FILE] = (len(source), None, source.splitlines(keepends=True), SOURCE_FILE)
    namespace = {"__name__": "__case__"}
    exec(compile(source, SOURCE_FILE, "exec", dont_inherit=True), namespace)
    return namespace


def describe(error: BaseException) -> dict[str, str]:
    return {"kind": type(error).__name__, "message": str(error)}


@contextmanager
def reporting_errors(
    name: str, describe: Callable[[BaseException], dict[str, str]] = describe
) -> Iterator[None]:
    """Wrap a call of the compiler, named for blame. An exception is sent as the item `error`."""
    running(name)
    try:
        yield
    except Exception as error:
        send(error=describe(error))
        raise CompilerError from error
