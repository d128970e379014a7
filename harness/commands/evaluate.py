"""`eval`: print what the interpreter computes."""

from pathlib import Path

import numpy as np

from tilefuzz.harness.checking.describe import json_number
from tilefuzz.harness.commands.output import Exit, say, say_json
from tilefuzz.ir.case import naming
from tilefuzz.ir.parser import read_case
from tilefuzz.oracles.expected import expect


def evaluate(file: Path, as_json: bool) -> Exit:
    with naming(file):
        case = read_case(file)
        answers = expect(case)
    runs = [{name: list(map(json_number, v.tolist())) for name, v in run.buffers.items()} for run in answers]
    if as_json:
        ends = [{name: np.array(both).tolist() for name, both in run.intervals.items()} for run in answers]
        say_json({"runs": runs, **({"intervals": ends} if any(ends) else {})})
        return Exit.NOTHING_NEW
    for number, (run, answer) in enumerate(zip(runs, answers, strict=True), start=1):
        say(f"run {number}")
        for buffer in case.kernel.buffers:
            read, written = (int(masks[buffer.name].sum()) for masks in (answer.read, answer.written))
            say(f"  {buffer.name}: {buffer.dtype}{list(buffer.shape)}, {read} read, {written} written")
            shown = np.array(run[buffer.name], object)
            if buffer.name in answer.intervals:
                low, high = answer.intervals[buffer.name]
                for at in np.flatnonzero(low < high):
                    shown[at] = f"{(low[at] + high[at]) / 2:.7g}±{(high[at] - low[at]) / 2:.2g}"
            for row in shown.reshape(-1, buffer.shape[-1]):
                say(f"    {' '.join(map(str, row))}")
    return Exit.NOTHING_NEW
