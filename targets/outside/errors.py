"""Tell the clean refusals of an outside compiler from its internal errors."""

import re
from collections.abc import Iterable, Mapping

from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.targets.outside.process import Reply

# A longer message is cut, and quoted at more length.
_MESSAGE_LIMIT, _QUOTE_LIMIT = 240, 2000
_PYTHON_LIMITS = r"too many (statically nested|nested paren|levels of indent)"
_RECURSION = "maximum recursion depth"
# Words that stand between an error and its reason, and would crowd that out.
_PREAMBLES = (
    (r" with the following errors:", ":"),
    (r"\. If this is deliberate, .*\s+Traceback:", ":"),
    (r'Layout \w+\(.*\) has errors: \("', "Layout has errors: "),
)
_NOISE = (
    (r"\x1b\[[0-9;]*m", ""),
    (r"\[\d\d:\d\d:\d\d\] *", ""),
    (r"(?:/[\w.+-]+){2,}(?::\d+)?:? *", ""),
    (r"\b0x[0-9a-f]{6,}\b", "ADDRESS"),
    (r"\s+", " "),
)


class UnsupportedError(Exception):
    """The compiler cannot express the case, or does not promise its answer."""


def reply_fault(reply: Reply, refusals: Iterable[str], *, is_deep: bool = True) -> Fault | None:
    """The runner's death, or else the exception that the compiler raised, if either happened."""
    error = reply.last("error")
    return reply.fault or (fault_of(error, refusals, is_deep=is_deep) if error else None)


def fault_of(error: Mapping[str, str], refusals: Iterable[str], *, is_deep: bool = True) -> Fault:
    """Judge an exception. Its class says little, so `refusals` lists the messages meant for the user.

    `error` is what `runner.calls.reporting_errors` sent. Unless the case `is_deep`, a recursion that
    meets Python's limit is the compiler's own.
    """
    text = error["message"].strip()
    full = text if text.startswith(error["kind"]) else f"{error['kind']}: {text}"
    if re.search(_PYTHON_LIMITS, full) or (is_deep and _RECURSION in full):
        return Fault(Verdict.UNSUPPORTED, "it nests more deeply than Python allows")
    refused = any(re.search(pattern, full) for pattern in refusals)
    for pattern, replacement in _PREAMBLES:
        full = re.sub(pattern, replacement, full, count=1)
    # Later lines quote the whole program, and the end of a long line often does.
    first, *later = (line.strip() for line in full.splitlines())
    message = " ".join([first, *later[:1]]) if first.endswith(":") else first
    for pattern, replacement in _NOISE:
        message = re.sub(pattern, replacement, message)
    message = message.strip()
    quote = message[:_QUOTE_LIMIT] if len(message) > _MESSAGE_LIMIT and not refused else ""
    return Fault(Verdict.REFUSED if refused else Verdict.INTERNAL_ERROR, message[:_MESSAGE_LIMIT], quote)
