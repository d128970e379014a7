"""`replay` and `replay --update`, also through the releases of a compiler."""

from pathlib import Path

import pytest

from tests.harness.commands.releases import CASE, giving, ranges, statuses
from tilefuzz import read_case
from tilefuzz.harness.checking.corpus import BUILT_IN
from tilefuzz.ir.schedules import is_tuned

MIN = "def kernel(A: i32[4]):  # my comment\n    A[0] = min(A[1], 0)\n"


def test_a_live_bug_stays_known_until_update_ends_its_range(in_process, build, write_case, tmp_path):
    build("1.0", giving("internal-error"))
    in_process("keep", write_case(CASE.format(1)), "--link", "https://example.org/7")
    kept = tmp_path / "corpus/case.tile"
    build("1.1", giving("internal-error"))
    assert statuses(in_process("replay", "corpus", "--json")) == ["known"]
    build("1.1", giving("internal-error", "the stride is unbound"))
    assert statuses(in_process("replay", "corpus", "--json", "--update", status=1)) == ["regression"]
    build("1.2")
    assert "--update ends its range" in in_process("replay", "corpus").stdout
    assert ranges(kept) == [(">=1.0", "internal-error")]
    in_process("replay", "corpus", "--update")
    assert ranges(kept) == [(">=1.0,<1.2", "internal-error")]
    assert kept.read_text().startswith(CASE.format(1))
    assert statuses(in_process("replay", "corpus", "--json")) == ["ok"]
    build("1.3", giving("internal-error"))
    assert statuses(in_process("replay", "corpus", "--json", status=1)) == ["regression"]


def test_what_an_older_release_does_excuses_no_later_one(in_process, build, write_case):
    case = write_case(CASE.format(1), "corpus/case.tile")
    build("1.2", giving("internal-error"))
    in_process("keep", case)
    build("1.0", giving("crash"))
    in_process("keep", case)
    assert ranges(case) == [(">=1.2", "internal-error"), (">=1.0,<1.2", "crash")]
    build("1.3", giving("crash"))
    assert statuses(in_process("replay", "corpus", "--json", status=1)) == ["regression"]


def test_a_bug_that_is_fixed_within_one_version_leaves_only_its_link(in_process, build, write_case):
    case = write_case(CASE.format(1), "corpus/case.tile")
    build("2.dev0+gaaa", giving("crash"))
    in_process("keep", case, "--link", "https://example.org/7")
    build("2.dev0+gbbb")
    in_process("replay", "corpus", "--update")
    assert (read_case(case).known, read_case(case).origin) == ((), "https://example.org/7")


def test_update_opens_an_entry_for_one_version_and_gives_it_words(in_process, build, write_case):
    entry = '{"target": "builtin", "versions": "==1.0", "verdicts": ["internal-error"], "blame": "codegen"}'
    case = write_case(CASE.format(1) + f"known = [{entry}]\n")
    build("1.0", giving("internal-error"))
    in_process("replay", case, "--update")
    (known,) = read_case(case).known
    assert (known.versions, known.message) == (">=1.0", "lanes are odd")


def test_an_error_that_became_a_refusal_is_expected_as_one(in_process, build, write_case):
    files = [
        write_case(CASE.format(1), "corpus/a.tile"),
        write_case("def kernel(A: i32[1], B: i32[2]): pass", "corpus/b.tile"),
    ]
    build("1.0", giving("crash"))
    in_process("keep", *files)
    build("1.1", giving("refused"))
    assert statuses(in_process("replay", "corpus", "--json", "--update")) == ["fixed", "ok"]
    assert ranges(files[0]) == [(">=1.0,<1.1", "crash"), (">=1.1", "refused")]
    assert statuses(in_process("replay", "corpus", "--json")) == ["skipped", "ok"]


@pytest.mark.parametrize("verdict", ["refused", "unsupported"])
def test_a_case_that_passed_and_is_no_longer_checked_is_a_regression(in_process, build, write_case, verdict):
    in_process("keep", write_case(CASE.format(1)))
    build("9", giving(verdict))
    assert f"expected pass, got {verdict}" in in_process("replay", "corpus", status=1).stdout


def test_update_records_only_what_a_release_does_to_the_users_own_corpus(in_process):
    assert "name the corpus" in in_process("replay", "--update", status=2).stderr
    assert "no --plant" in in_process("replay", ".", "--update", "--plant", "wrap-once", status=2).stderr


def test_a_refusal_ends_no_entry_for_wrong_code_and_is_no_success(in_process, build, write_case):
    case = write_case(CASE.format(1), "corpus/case.tile")
    build("1.0", giving("wrong-value"))
    in_process("keep", case)
    build("1.1", giving("refused"))
    in_process("keep", case)
    assert statuses(in_process("replay", "corpus", "--update", "--json", status=3)) == ["now refused"]
    assert ranges(case) == [(">=1.0", "wrong-value")]


def test_a_known_crash_matches_by_its_words(in_process, build, write_case):
    build("1.0", giving("crash", "died of SIGSEGV"))
    in_process("keep", write_case(CASE.format(1)))
    build("1.0", giving("crash", "died of SIGABRT"))
    assert statuses(in_process("replay", "corpus", "--json", status=1)) == ["regression"]


def test_the_built_in_corpus_passes(tilefuzz):
    # One case crashes NVRTC, so this needs a real worker.
    lines = tilefuzz("replay", "--json").json
    assert sum(line["status"] == "ok" for line in lines) > 40
    for line in lines:
        if line["status"] not in ("ok", "known"):
            # Refusing is right for a tuning step, and for one that another compiler should have refused.
            assert (line["status"], line["verdict"]) == ("skipped", "refused")
            case = read_case(Path(line["case"]))
            lacks_step = is_tuned(case.schedule) and "has no such step" in line["message"]
            assert lacks_step or line["blame"] in [known.blame for known in case.known]


def test_replay_fails_on_a_regression(in_process):
    done = in_process("replay", BUILT_IN / "wraparound", "--plant", "wrap-once", status=1)
    assert "wrap-once.tile: expected pass, got out-of-bounds in split-wraps" in done.stdout


def test_an_empty_corpus_is_no_success(in_process):
    assert "no cases" in in_process("replay", ".", status=3).stdout


@pytest.mark.signals
def test_a_known_crash_is_not_fixed_because_the_compiler_survives_once(tilefuzz, write_case, faulty):
    case = write_case(MIN + 'known = [{"target": "faulty", "verdicts": ["crash"]}]')
    assert tilefuzz("replay", case, *faulty("late-segfault"), "--json").json[0]["status"] == "known"
    assert tilefuzz("replay", case, *faulty("none"), "--json").json[0]["status"] == "fixed"


def test_replay_gives_a_bad_case_its_line_of_json(in_process, tmp_path):
    (tmp_path / "bad.tile").write_text("def kernel(")
    (line,) = in_process("replay", tmp_path / "bad.tile", "--json", status=2).json
    assert (line["verdict"], line["case"]) == ("invalid", str(tmp_path / "bad.tile"))
