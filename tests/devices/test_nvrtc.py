import tempfile

import pytest

from tests.devices.kernels import nvrtc
from tilefuzz.devices.device import Module
from tilefuzz.devices.nvrtc import Nvrtc, headers_digest
from tilefuzz.ir.outcomes import BrokenEnvironmentError


def kernel(name, body="A[0] = 1;"):
    return f'extern "C" __global__ void {name}(float* A) {{\n{body}\n}}'


def test_a_batch_shares_one_module_and_its_time_is_counted():
    before = nvrtc().cpu_seconds
    first, second = nvrtc().compile([kernel("a"), kernel("b")])
    assert first is second
    assert ".entry a(" in first.ptx
    assert ".entry b(" in first.ptx
    assert nvrtc().cpu_seconds > before


def test_code_is_optimised_but_never_fused():
    body = "int s = 0; for (int i = 0; i <= 100; i++) s += i; A[s] = A[0] * A[1] + A[2];"
    (module,) = nvrtc().compile([kernel("k", body)])
    assert "+20200]" in module.ptx
    assert "fma" not in module.ptx


def test_a_batch_is_split_until_the_guilty_source_stands_alone():
    results = nvrtc().compile([kernel("a"), kernel("b"), kernel("c", "A[0] = missing;"), kernel("d")])
    fault = results.pop(2)
    assert (fault.verdict, fault.quote) == ("internal-error", "A[0] = missing;")
    assert '"missing" is undefined' in fault.message
    assert [f".entry {name}(" in module.ptx for name, module in zip("abd", results, strict=True)] == [
        True
    ] * 3


def test_sources_that_only_clash_with_each_other_all_compile():
    assert [type(result) for result in nvrtc().compile([kernel("same")] * 2)] == [Module, Module]


def test_the_prelude_is_precompiled_once_and_removed_on_close(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    compiler = Nvrtc("sm_80", prelude="#define SEVEN 7")
    compiler.compile([kernel("a")])
    (precompiled,) = tmp_path.glob("*/*.pch")
    written = precompiled.stat().st_mtime_ns
    (module,) = compiler.compile([kernel("b", "A[SEVEN] = 1;")])
    assert ".target sm_80" in module.ptx
    assert "+28]" in module.ptx
    assert [path.stat().st_mtime_ns for path in tmp_path.glob("*/*.pch")] == [written]
    compiler.close()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arch", "prelude", "options", "message"),
    [
        ("sm_50", "", (), "cannot compile for sm_50"),
        ("sm_90", "#include <absent.h>", (), "absent.h"),
        ("sm_90", "", ("--no-such-option",), "no-such-option"),
    ],
)
def test_a_broken_setup_is_no_kernels_fault(arch, prelude, options, message):
    with pytest.raises(BrokenEnvironmentError, match=message):
        Nvrtc(arch, prelude=prelude, options=options).compile([kernel("k")])


def test_headers_behind_a_link_count_and_their_place_does_not(tmp_path):
    for name, text in (("a", "1"), ("b", "1"), ("c", "2")):
        (tmp_path / name / "include").mkdir(parents=True)
        (tmp_path / name / "real").mkdir()
        (tmp_path / name / "real" / "x.h").write_text(text)
        (tmp_path / name / "include" / "linked").symlink_to(tmp_path / name / "real")
    a, b, c = (headers_digest(str(tmp_path / name / "include")) for name in "abc")
    assert a == b != c
