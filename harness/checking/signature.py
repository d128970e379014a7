"""Tell which failures may have one cause, by their class, their blame and the words of their error."""

import re
from dataclasses import dataclass

from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import DTYPES
from tilefuzz.ir.statements import Block
from tilefuzz.ir.walk import find, names

ERROR_WORDS = 16
# TVM prints an expression with no quotes around it, as in `T.min(0, v)`.
QUOTED_CODE = re.compile(r"\(aka [^)]*\)|\"[^\"]*\"|'[^']*'|`[^`]*`|\[.*\]|\bT\.\w+\(.*")


@dataclass(frozen=True)
class Signature:
    """What failures with one cause share, and what reduction keeps."""

    kind: str
    blame: str
    error: str


def signature(case: Case, outcome: Outcome) -> Signature:
    is_error = outcome.verdict.kind == "error" or outcome.verdict.is_declined
    error = f"{outcome.verdict}: {normalised(outcome.message, case)}" if is_error else ""
    return Signature(outcome.verdict.kind, outcome.blame, error)


def normalised(message: str, case: Case) -> str:
    """The words of an error that do not come from the case: no numbers, types, names or quoted code."""
    own = names(case.kernel) | {block.name for block in find(case.kernel, Block)} | DTYPES.keys()
    plain = QUOTED_CODE.sub(" ", message.strip().partition("\n")[0])
    words = [
        word for word in re.findall(r"\w+", plain) if word.isalpha() and len(word) > 2 and word not in own
    ]
    return " ".join(list(dict.fromkeys(words))[:ERROR_WORDS])
