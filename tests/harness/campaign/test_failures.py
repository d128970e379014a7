from contextlib import closing

from tilefuzz.harness.campaign.failures import Failure
from tilefuzz.harness.campaign.store import Store
from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.oracles.compare import Difference


def test_a_stored_failure_with_an_inexact_value_comes_back_as_it_was(tmp_path):
    wrong = Difference(1, "A", 0, 0.5, 0.75, False, (0.49, 0.51))
    outcome = Outcome(Verdict.WRONG_VALUE, "wrong", seen_by=("emulator",), differences=(wrong,))
    failure = Failure("def kernel(A: f32[1]): A[0] = exp(A[0])", outcome)
    with closing(Store(tmp_path, writes=True)) as store:
        store.upgrade()
        store.save("builtin", {("unconfirmed", "key"): failure})
        assert store.load("unconfirmed", Failure.from_json)["key"].outcome == outcome
