import json
from pathlib import Path

import pytest

from tilefuzz.harness.checking.corpus import BUILT_IN

ANSWERS = json.loads((Path(__file__).parents[2] / "oracles/example_answers.json").read_text())
EXAMPLES = {path.name: path for path in BUILT_IN.rglob("*.tile") if path.name in ANSWERS}


@pytest.mark.parametrize("name", ANSWERS)
def test_eval_agrees_with_a_separate_evaluator(in_process, name):
    # As text, since -0.0 == 0.0.
    assert json.dumps(in_process("eval", EXAMPLES[name], "--json").json) == json.dumps([ANSWERS[name]])


def test_eval_answers_in_a_process_of_its_own(tilefuzz):
    assert tilefuzz("eval", EXAMPLES["repeated-wrap.tile"], "--json").json == [ANSWERS["repeated-wrap.tile"]]


def test_eval_shows_the_interval_of_an_inexact_element(in_process, write_case):
    case = write_case("def kernel(A: f32[2]):\n    A[0] = A[1] / 8")
    assert "0.25±8.9e-08 2.0" in in_process("eval", case).stdout
    ((low, high),) = [run["A"] for run in json.loads(in_process("eval", case, "--json").stdout)["intervals"]]
    assert low[0] < 0.25 < high[0]
    assert low[1] == high[1]
