"""Survey TileLang for `benchmarks.warm`, with the lines of its Python and its headers that each case reaches."""

import argparse
import json
import re
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from benchmarks.survey import PASSING
from tilefuzz import Settings, Verdict
from tilefuzz.devices.emulator.ptx import FILE
from tilefuzz.harness.campaign.draw import Draw, chosen_families
from tilefuzz.harness.campaign.explore import explore
from tilefuzz.targets.outside.cuda import Pending
from tilefuzz.targets.tilelang.target import TileLangTarget

# An instruction's place, or that of the call which it was inlined at.
PLACE = re.compile(r"(?:\.loc|inlined_at)\s+(\d+) (\d+)")
HEADERS = "tl_templates/"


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


def survey(target: TracedTarget, draw: Draw, cases: int, out: Path) -> None:
    with (out / PASSING).open("w", encoding="utf-8", buffering=1) as file:
        for index in range(cases):
            target.lines.clear()
            began = time.process_time() + target.child_cpu_seconds
            (record,) = explore(target, draw, [index])
            seconds = time.process_time() + target.child_cpu_seconds - began
            if (outcome := record.outcome).verdict is Verdict.PASS:
                reached = [*outcome.changed_by, *sorted(target.lines)]
                print(json.dumps([record.text, reached, outcome.kinds, seconds]), file=file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has TileLang")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--family", action="append", default=[], help="all of them, if none is named")
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=2028)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    with closing(TracedTarget(Settings("tilelang", args.python, "emulator"))) as traced:
        survey(traced, Draw(args.seed, chosen_families(args.family, TracedTarget)), args.cases, args.out)
