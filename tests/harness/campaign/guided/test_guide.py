import pytest

from tilefuzz import expect, read_case

pytestmark = pytest.mark.guided

FUZZ = ("fuzz", "--json", "--jobs", 1, "--seed", 1)


def test_cases_that_reach_new_code_are_run_kept_and_mutated(tilefuzz, tmp_path):
    # A slow machine may spend half of this on the first batch and on starting Atheris.
    (summary,) = tilefuzz(*FUZZ, "--guided", "--cpu-time", "25s").json
    kept = list(tmp_path.glob("tilefuzz-out/cases/*.tile"))
    assert summary["interpreted"] >= summary["families"]["guided"]["checked"] >= len(kept) / 2 > 2
    assert summary["guide_restarts"] == 0
    assert all(expect(read_case(path)) for path in kept)
    (summary,) = tilefuzz(*FUZZ, "--mutate", "--cases", 8).json
    assert summary["families"].keys() == {"mutants"}
    assert summary["checked"] >= 6


BROKEN_CHOICES = """
from tilefuzz.generators.choices import ByteChoices
from tilefuzz.targets.builtin import BuiltinTarget

ByteChoices.below = lambda self, count: 1 // 0


class Broken(BuiltinTarget):
    name = "broken"
    # Guidance begins after the first batch, which must not use up the time.
    batch_size = 1
"""


def test_our_own_error_in_making_a_guided_case_is_a_harness_error(tilefuzz, install_target, tmp_path):
    install_target("broken", "broken:Broken", BROKEN_CHOICES)
    (summary,) = tilefuzz(*FUZZ, "--target", "broken", "--guided", "--cpu-time", "6s", status=3).json
    assert summary["families"]["guided"]["verdicts"].keys() == {"harness-error"}
    saved = (path for path in tmp_path.glob("tilefuzz-out/harness-errors/**/*") if path.is_file())
    assert any("ZeroDivisionError" in path.read_text() for path in saved)
