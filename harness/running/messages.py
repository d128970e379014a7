"""What `run` tells the user about a launch."""

import linecache
import re
import textwrap
import time
from collections.abc import Callable

from tilefuzz.ir.outcomes import Fault

PROGRESS_SECONDS = 5.0
_SOURCE_LINE = re.compile(r"// (.+):(\d+)$", re.MULTILINE)


def describe_fault(entry: str, fault: Fault) -> str:
    """Give the verdict and the cause, then each instruction, then each line of source that they came from."""
    lines = fault.quote.splitlines()
    for file, number in dict.fromkeys(_SOURCE_LINE.findall(fault.quote)):
        if source := linecache.getline(file, int(number)).strip():
            lines.append(f"{file}:{number}: {source}")
    details = textwrap.indent("\n".join(lines), "    ")
    return f"{fault.verdict} in {entry}: {fault.message}\n{details}".rstrip()


class Progress:
    """Tells every few seconds how far a launch has come, and so says nothing of a short one."""

    def __init__(self, tell: Callable[[str], None], clock: Callable[[], float] = time.monotonic) -> None:
        self._tell, self._clock = tell, clock
        self.start("")

    def start(self, entry: str) -> None:
        self._entry = entry
        self._started = self._told = self._clock()

    def __call__(self, done: int, blocks: int) -> None:
        now = self._clock()
        if now - self._told >= PROGRESS_SECONDS:
            self._told = now
            self._tell(f"{self._entry}: {done} of {blocks} blocks done after {now - self._started:.0f} s")
