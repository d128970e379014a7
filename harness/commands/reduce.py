"""`reduce`: print the smallest case that fails in the same way."""

from dataclasses import replace
from pathlib import Path

from tilefuzz.harness.checking.checker import Checker
from tilefuzz.harness.checking.describe import outcome_json, requoted
from tilefuzz.harness.commands.check import failing_file
from tilefuzz.harness.commands.output import Exit, say, say_json, warn
from tilefuzz.harness.reduce.reducer import Reducer
from tilefuzz.ir.printer import print_case
from tilefuzz.targets.target import Settings


def reduce(file: Path, settings: Settings, seconds: float, as_json: bool) -> Exit:
    with Checker(settings) as checker:
        case, outcome = failing_file(checker, file, "reduce")
        reducer = Reducer(checker, case, outcome)
        try:
            reducer.run(seconds)
        except KeyboardInterrupt:
            warn("Interrupted; checking the best case so far.")
            checker.worker.stop()
            reducer.settle()
        text = print_case(replace(reducer.case, doc=requoted(case.doc, reducer.outcome)))
        if as_json:
            facts = {"text": text, "minimal": reducer.is_minimal, "cpu_seconds": checker.cpu_seconds}
            say_json({"case": str(file), **vars(checker.identity), **outcome_json(reducer.outcome), **facts})
        else:
            say(text.rstrip())
            warn(f"{reducer.outcome} ({checker.identity})")
    if not reducer.is_minimal:
        warn("The reduction did not finish, so a smaller case may exist.")
    return Exit.NOTHING_NEW
