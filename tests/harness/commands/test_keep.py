from tests.harness.commands.releases import CASE, giving, statuses
from tilefuzz import read_case

MIN = "def kernel(A: i32[4]):  # my comment\n    A[0] = min(A[1], 0)\n"
KNOWN = 'known = [{"target": "tvm", "versions": ">=0.25,<0.28", "verdicts": ["race"], "blame": "split"}]'


def test_a_kept_failure_is_known_until_it_is_fixed(in_process, write_case, faulty, tmp_path):
    link = 'https://example.org/?q="größe"'
    in_process("keep", write_case(MIN + KNOWN), *faulty("max-for-min"), "--name", "sub/min", "--link", link)
    kept = tmp_path / "corpus/sub/min.tile"
    assert kept.read_text(encoding="utf-8").startswith(MIN)
    old, new = read_case(kept).known
    assert (old.target, new.target, new.verdicts, new.link) == ("tvm", "faulty", ("wrong-value",), link)
    assert in_process("replay", "corpus", "--target", "faulty", "--json").json[0]["status"] == "fixed"
    assert in_process("replay", "corpus", *faulty("max-for-min"), "--json").json[0]["status"] == "known"


def test_keep_refuses_versions_that_leave_out_the_one_that_fails(in_process, write_case, faulty, tmp_path):
    done = in_process("keep", write_case(MIN), *faulty("max-for-min"), "--versions", "<0.0.1", status=2)
    assert "'<0.0.1' leaves out" in done.stderr
    assert not (tmp_path / "corpus").exists()


def test_a_name_that_ends_in_a_slash_is_a_folder(tilefuzz, write_case):
    assert (
        tilefuzz("keep", write_case(MIN), "--name", "sub/", "--json").json[0]["case"]
        == "corpus/sub/case.tile"
    )


def test_keep_never_overwrites_another_case(in_process, write_case):
    other = write_case("def kernel(): pass", "corpus/case.tile")
    assert "holds another case" in in_process("keep", write_case(MIN), status=2).stderr
    assert other.read_text() == "def kernel(): pass"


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


def test_keep_asks_for_the_target_of_an_outside_compilers_finding(in_process, write_case):
    write_case('{"target": "tvm"}', "f/finding.json")
    assert "pass --target tvm" in in_process("keep", write_case(CASE.format(1), "f/f.tile"), status=2).stderr
