"""Tell the clean refusals of an outside compiler from its internal errors."""

import re
from collections.abc import Iterable, Mapping

from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.targets.outside.process import Reply

_MESSAGE_LIMIT = 240
_PYTHON_LIMITS = r"too many (statically nested|nested paren|levels of indent)|maximum recursion depth"
_NOISE = (
    (r"\x1b\[[0-9;]*m", ""),
    (r"\[\d\d:\d\d:\d\d\] *", ""),
    (r"(?:/[\w.+-]+){2,}(?::\d+)?:? *", ""),
    (r"\b0x[0-9a-f]{6,}\b", "ADDRESS"),
    (r"\s+", " "),
)


class UnsupportedError(Exception):
    """The compiler cannot express the case, or does not promise its answer."""


def reply_fault(reply: Reply, refusals: Iterable[str]) -> Fault | None:
    """The runner's death, or else the exception that the compiler raised, if either happened."""
    error = reply.last("error")
    return reply.fault or (fault_of(error, refusals) if error else None)


def fault_of(error: Mapping[str, str], refusals: Iterable[str]) -> Fault:
    """An exception's class says little, so `refusals` lists the messages that are meant for the user.

    `error` is what `runners.calls.reporting_errors` sent.
    """
    text = error["message"].strip()
    full = text if text.startswith(error["kind"]) else f"{error['kind']}: {text}"
    if re.search(_PYTHON_LIMITS, full):
        return Fault(Verdict.UNSUPPORTED, "it nests more deeply than Python allows")
    refused = any(re.search(pattern, full) for pattern in refusals)
    # Later lines quote the whole program, and the end of a long line often does.
    message = (
        " ".join(full.splitlines()[:2]) if full.partition("\n")[0].endswith(":") else full.splitlines()[0]
    )
    for pattern, replacement in _NOISE:
        message = re.sub(pattern, replacement, message)
    return Fault(Verdict.REFUSED if refused else Verdict.INTERNAL_ERROR, message.strip()[:_MESSAGE_LIMIT])
