from contextlib import closing

from tests.targets.checks import example, exported
from tilefuzz.devices.nvrtc import Nvrtc
from tilefuzz.targets.builtin import BuiltinTarget
from tilefuzz.targets.outside.cuda import build_and_run
from tilefuzz.targets.target import Settings


def test_a_fault_of_nvrtc_shows_in_a_file_that_stands_alone():
    case = example("nvrtc-merged-byte-loads")
    with closing(BuiltinTarget(Settings(device="emulator"))) as target:
        files, job = exported(target, case), target.cuda_program(case).job
        text = files["repro_bug.cu"]
        kernel, _, host = text[text.index("typedef") :].partition("int main()")
        with closing(Nvrtc(target.nvrtc.arch, prelude="")) as bare:
            (built,) = build_and_run(bare, target._device, [kernel], [job])
    assert built.outcome[0].buffers["B"].tolist() == [1, 3, 5, 7]
    assert "B_right[] = {1, 3, 7};" in host
    assert "may_alias" in kernel
    assert "atomic" not in kernel
    assert files["issue_bug.md"].startswith("# NVRTC 13.0 miscompiles a valid kernel")
