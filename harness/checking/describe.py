"""Tell an outcome to people, and to programs."""

import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

from tilefuzz.harness.checking.judge import DIFFERENCES_KEPT, Outcome
from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import Number
from tilefuzz.ir.outcomes import CODEGEN, NVRTC, PTXAS, Verdict
from tilefuzz.oracles.compare import Difference

DIFFERENCES_SHOWN = 16
QUOTED_FAILURE = re.compile(rf"^(?:{'|'.join(Verdict)})(?: in \S+)?(?:: .*)?$", re.MULTILINE)
WITNESSES = {
    "gpu": "the GPU",
    "cpu": "native code on the CPU",
    "emulator": "the emulator",
    "stage": "an interpreted stage",
    "compiler": "the compiler",
}
REASONS = {
    CODEGEN: "Every stage is right, so the fault is in code generation or below.",
    NVRTC: "Every stage is right, and so is the CUDA without NVRTC's optimiser, so the fault is NVRTC's.",
    PTXAS: "The PTX is right on the emulator and wrong on the GPU, so the fault is in NVIDIA's assembler.",
}


def json_number(value: Number) -> Number | str:
    return value if math.isfinite(value) else str(value)


def requoted(doc: str, outcome: Outcome) -> str:
    """A finding's docstring begins with its failure, which is another once the case has changed."""
    return QUOTED_FAILURE.sub(lambda _: str(outcome).partition("\n")[0], doc, count=1)


def differences_table(
    case: Case, differences: Sequence[Difference], shown: int = DIFFERENCES_SHOWN, with_runs: bool = True
) -> str:
    if not differences:
        return ""
    rows = [("run", "element", "expected", "actual", "")]
    for wrong in differences[:shown]:
        note = "stray write" if wrong.is_stray else ""
        rows.append((str(wrong.run), wrong.element(case.kernel), wrong.right, str(wrong.actual), note))
    cells = [row if with_runs else row[1:] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    if (more := len(differences) - shown) > 0:
        lines.append(f"and {'at least ' * (len(differences) == DIFFERENCES_KEPT)}{more} more")
    return "\n".join(lines)


def baseline_sentence(outcome: Outcome) -> str:
    if outcome.verdict.is_finding and outcome.baseline_verdict:
        stage = f", and the builds first differ after {outcome.diverges_at}" * bool(outcome.diverges_at)
        return f"The baseline gives {outcome.baseline_verdict}{stage}."
    if outcome.is_fixed or outcome.verdict is Verdict.FAILED_BEFORE:
        return f"{'This is fixed. ' * outcome.is_fixed}The baseline gives {outcome.baseline_message}"
    return "The baseline emits other code." * outcome.differs


def describe(case: Case, outcome: Outcome) -> str:
    """The verdict on one line, and under it all the evidence."""
    witnesses = " and ".join(WITNESSES.get(witness, witness) for witness in outcome.seen_by)
    evidence = [
        f"Seen by {witnesses}." if witnesses else "",
        REASONS.get(outcome.blame, "") if "compiler" not in outcome.seen_by else "",
        outcome.quote,
        differences_table(case, outcome.differences),
        outcome.diff,
        outcome.listing,
        baseline_sentence(outcome),
        outcome.divergence,
    ]
    details = "\n\n".join(part.rstrip() for part in evidence if part)
    return f"{outcome}\n{textwrap.indent(details, '    ')}".rstrip()


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    differences = [
        vars(wrong) | {"expected": json_number(wrong.expected), "actual": json_number(wrong.actual)}
        for wrong in outcome.differences[:DIFFERENCES_SHOWN]
    ]
    return {
        **({"device": outcome.device} if outcome.device else {}),
        "verdict": outcome.verdict,
        "blame": outcome.blame or None,
        "message": outcome.message,
        "seen_by": outcome.seen_by,
        "quote": outcome.quote,
        "differences": differences,
        "diff": outcome.diff,
        "listing": outcome.listing,
        **({"on_baseline": baseline_json(outcome)} if outcome.baseline_verdict else {}),
    }


def baseline_json(outcome: Outcome) -> dict[str, Any]:
    return {
        "verdict": outcome.baseline_verdict,
        "message": outcome.baseline_message,
        "fixed": outcome.is_fixed,
        "differs": outcome.differs,
        "first_stage": outcome.diverges_at or None,
        "diff": outcome.divergence,
    }
