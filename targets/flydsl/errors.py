"""Tell FlyDSL's clean refusals from its internal errors."""

import re
from dataclasses import replace

from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.targets.outside.errors import fault_of
from tilefuzz.targets.outside.process import Reply

# Python calculates with constants while FlyDSL traces, even in code that never runs
# (docs/language/arithmetic_types.md, "Arithmetic preserves the compile-time property"). These patterns for
# `Class: message` are refusals if the file that does so raised them. All else is an internal error.
FOLDING_FILE = "numeric.py"
REFUSALS = (
    r"^ZeroDivisionError",
    r"^ValueError: negative shift count",
    r"float (NaN|infinity) is not representable as integer",
)
# As glibc prints it: the file, the line, the function and the condition.
ASSERTION = re.compile(r"([\w.]+):\d+: .*?([\w~]+(?:\[\])?)\(.*Assertion `(.*)' failed")
UNREACHABLE = re.compile(r"(.*)\nUNREACHABLE executed|LLVM ERROR: (.*)")
# FlyDSL's last pass reports this as an error. The binding that stands in for that pass dies after it.
UNTRANSLATED = re.compile(r"error: (LLVM Translation failed.*|cannot be converted to LLVM IR.*)")


def build_fault(reply: Reply) -> Fault | None:
    if reply.fault:
        return _classify_crash(reply.fault)
    if declined := reply.last("declined"):
        return Fault(Verdict.UNSUPPORTED, declined)
    if error := reply.last("error"):
        # MLIR puts the place before the message, and the operation after it.
        cause = re.search(r"error: (?:.*:\d+:\d+\)*: |unknown: )?(.*)", error["message"])
        refusals = REFUSALS if error["file"] == FOLDING_FILE else ()
        return fault_of(error | {"message": cause[1]} if cause else error, refusals)
    return None


def _classify_crash(death: Fault) -> Fault:
    """Turn a death from a failed assertion into an internal error, whose words tell causes apart."""
    if found := ASSERTION.search(death.quote):
        message = f"assertion failed in {found[2]} ({found[1]}): {found[3]}"
    elif found := UNREACHABLE.search(death.quote):
        message = found[1] or found[2] or "unreachable code was reached"
    elif found := UNTRANSLATED.search(death.quote):
        message = found[1]
    else:
        return death
    return replace(death, verdict=Verdict.INTERNAL_ERROR, message=message)
