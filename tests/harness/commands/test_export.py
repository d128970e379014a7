EXPORTING = """
from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.targets.builtin import BuiltinTarget
from tilefuzz.targets.target import Result


class Exporting(BuiltinTarget):
    name = "exporting"

    def run(self, cases, **how):
        if len(cases[0].kernel.params) > 1:
            return super().run(cases, **how)
        return [Result(fault=Fault(Verdict.INTERNAL_ERROR, "too few buffers"), failed_in="codegen")]

    def export(self, report, stem):
        told = f"{report.title}|{report.mechanism}"
        return {f"{stem}.md": f"{report.blame}: {report.fault.message}", "told": told}
"""


def test_export_writes_the_targets_files_and_overwrites_no_other(
    tilefuzz, in_process, install_target, write_case, tmp_path
):
    install_target("exporting", "exporting:Exporting", EXPORTING)
    write_case("def kernel(A: i32[1]): A[0] = 1", "my-case.tile")
    command = ("export", "my-case.tile", "--target", "exporting", "--out", "out")
    assert tilefuzz(*command, "--json").json[0]["files"] == ["out/my_case.md", "out/told"]
    written = tmp_path / "out/my_case.md"
    assert written.read_text() == "codegen: too few buffers"
    written.write_text("mine")
    assert "exists with other contents" in in_process(*command, status=2).stderr
    assert written.read_text() == "mine"


def test_what_someone_has_written_of_a_failure_takes_the_place_of_the_made_up_title(
    tilefuzz, install_target, write_case, tmp_path
):
    install_target("exporting", "exporting:Exporting", EXPORTING)
    entry = '{"target": "exporting", "verdicts": ["internal-error"], %s}'
    for n, (keys, told) in enumerate(
        [
            ("", "Store fails to compile in code generation: too few buffers|"),
            ('"title": "One is too few"', "One is too few|It counts wrongly."),
            ('"title": "One is too few", "cause": "Another."', "One is too few|Another."),
        ]
    ):
        text = f'"""It counts wrongly."""\ndef kernel(A: i32[1]): A[0] = 1\nknown = [{entry % keys}]'
        tilefuzz("export", write_case(text), "--target", "exporting", "--out", str(n))
        assert (tmp_path / f"{n}/told").read_text() == told


def test_a_failure_that_upstream_intends_is_not_exported(tilefuzz, install_target, write_case, tmp_path):
    install_target("exporting", "exporting:Exporting", EXPORTING)
    entry = '{"target": "exporting", "verdicts": ["internal-error"], "intended": "https://example.org/7"}'
    case = write_case(f"def kernel(A: i32[1]): A[0] = 1\nknown = [{entry}]")
    done = tilefuzz("export", case, "--target", "exporting", "--out", "out", status=2)
    assert "intended: https://example.org/7" in done.stderr
    assert not (tmp_path / "out").exists()
