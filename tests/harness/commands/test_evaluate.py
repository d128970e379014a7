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
