"""A corpus through the releases of a compiler: `keep`, `replay` and `replay --update`."""

import pytest

from tilefuzz import Verdict, read_case
from tilefuzz.ir.outcomes import Fault

CASE = "def kernel(A: i32[4], B: i32[1]):  # my comment\n    A[0] = {}\n"


def giving(verdict, message="lanes are odd"):
    """The fault for every case but the trivial one with which a target starts."""
    return lambda case: Fault(Verdict(verdict), message) if case.kernel.buffers[1].size == 1 else None


def statuses(done):
    return [line["status"] for line in done.json]


def ranges(path):
    return [(known.versions, *known.verdicts) for known in read_case(path).known]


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


def test_keep_takes_many_files_and_goes_on_past_a_bad_one(in_process, write_case, tmp_path):
    files = [
        write_case(CASE.format(1), "a.tile"),
        write_case("def", "b.tile"),
        write_case(CASE.format(2), "c/d.tile"),
    ]
    for name in ("f.tile", "original.tile", "variant-2.tile"):
        write_case(CASE.format(3), f"c/f/{name}")
    write_case('{"target": "builtin"}', "c/f/finding.json")
    assert "has to be a folder" in in_process("keep", *files, "--name", "one", status=2).stderr
    assert "b.tile:1" in in_process("keep", *files[:2], "c", "--name", "sub/", status=2).stderr
    assert sorted(path.name for path in tmp_path.glob("corpus/sub/*")) == ["a.tile", "d.tile", "f.tile"]


def test_other_options_never_change_a_kept_test(in_process, build, write_case, tmp_path):
    build("1.0", giving("crash"))
    in_process("keep", write_case(CASE.format(1)), "--option", "threads=4")
    before = (kept := tmp_path / "corpus/case.tile").read_text()
    build("1.1")
    for file in ("case.tile", kept):
        assert "give this one a --name" in in_process("keep", file, "--option", "threads=7", status=2).stderr
    assert statuses(in_process("replay", "corpus", "--update", "--option", "threads=7", "--json")) == ["ok"]
    assert kept.read_text() == before


def test_update_records_only_what_a_release_does_to_the_users_own_corpus(in_process):
    assert "name the corpus" in in_process("replay", "--update", status=2).stderr
    assert "no --plant" in in_process("replay", ".", "--update", "--plant", "wrap-once", status=2).stderr


def test_keep_asks_for_the_target_of_an_outside_compilers_finding(in_process, write_case):
    write_case('{"target": "tvm"}', "f/finding.json")
    assert "pass --target tvm" in in_process("keep", write_case(CASE.format(1), "f/f.tile"), status=2).stderr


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
