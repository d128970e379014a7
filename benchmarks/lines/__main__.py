"""Survey TileLang for `benchmarks.warm`, with the lines of Python and of headers that each case reaches.

It leans towards the lines that are rare.
"""

import argparse
import json
import re
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from benchmarks.survey import PASSING
from tilefuzz import Settings, Verdict
from tilefuzz.devices.emulator.ptx import FILE
from tilefuzz.harness.campaign.draw import Draw, chosen_families
from tilefuzz.harness.campaign.explore import Pick, explore
from tilefuzz.harness.campaign.feedback import Feedback
from tilefuzz.harness.campaign.warm import warm_cases
from tilefuzz.targets.outside.cuda import Pending
from tilefuzz.targets.tilelang.target import TileLangTarget

# An instruction's place, or that of the call which it was inlined at.
PLACE = re.compile(r"(?:\.loc|inlined_at)\s+(\d+) (\d+)")
HEADERS = "tl_templates/"
# The chosen cases are shipped, so their length counts as a cost too.
CHARACTERS_PER_SECOND = 10_000


class TracedTarget(TileLangTarget):
    """It adds to `lines` whatever it builds."""

    compiler = replace(TileLangTarget.compiler, runner=Path(__file__).with_name("traced.py"))

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.lines = set[str]()

    def _built(self, case, lowered, tag):
        built = super()._built(case, lowered, tag)
        self.lines.update(lowered.reply.last("steps") or ())
        if isinstance(built, Pending):
            (module,) = built.program.nvrtc.compile([built.program.source], ["--generate-line-info"])
            ptx = getattr(module, "ptx", "")
            files = {number: path.partition(HEADERS)[2] for number, path in FILE.findall(ptx)}
            self.lines.update(f"{files[n]}:{line}" for n, line in PLACE.findall(ptx) if files.get(n))
        return built


def survey(target: TracedTarget, draw: Draw, picks: Iterable[Pick], out: Path) -> None:
    feedback = Feedback(aim=())
    with (out / PASSING).open("w", encoding="utf-8", buffering=1) as file:
        for pick in picks:
            target.lines.clear()
            began = time.process_time() + target.child_cpu_seconds
            (record,) = explore(
                target, feedback.steered(draw, [pick]) if isinstance(pick, int) else draw, [pick]
            )
            seconds = time.process_time() + target.child_cpu_seconds - began
            outcome = replace(record.outcome, changed_by=(*record.outcome.changed_by, *sorted(target.lines)))
            feedback.learn(replace(record, outcome=outcome), is_mutant=record.family not in draw.families)
            if outcome.verdict is Verdict.PASS:
                cost = seconds + len(record.text) / CHARACTERS_PER_SECOND
                print(json.dumps([record.text, outcome.changed_by, outcome.kinds, cost]), file=file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has TileLang")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--family", action="append", default=[], help="all of them, if none is named")
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=2028)
    parser.add_argument("--warm", action="store_true", help="start with the shipped warm cases")
    args = parser.parse_args()
    picks = [*warm_cases("tilelang") * args.warm, *range(args.cases)]
    args.out.mkdir(parents=True, exist_ok=True)
    with closing(TracedTarget(Settings("tilelang", args.python, "emulator"))) as traced:
        survey(traced, Draw(args.seed, chosen_families(args.family, TracedTarget)), picks, args.out)
