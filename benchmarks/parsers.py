"""Fuzz the case parser or the PTX parser with Atheris. Anything but a clean refusal is a crash.

Options that it does not know go to libFuzzer, as in `-max_total_time=600`.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tilefuzz.ir", "tilefuzz.devices.emulator"]):
    from tilefuzz.devices.emulator.faults import KernelError
    from tilefuzz.devices.emulator.kernel import decode_kernel
    from tilefuzz.devices.emulator.ptx import PtxModule
    from tilefuzz.ir.case import CaseError
    from tilefuzz.ir.parser import parse, read_case
    from tilefuzz.ir.printer import print_case

from tilefuzz.compiler.cuda.program import prelude
from tilefuzz.devices.architectures import DEFAULT_ARCH
from tilefuzz.devices.device import Module
from tilefuzz.devices.nvrtc import Nvrtc
from tilefuzz.harness.checking.corpus import BUILT_IN, case_files
from tilefuzz.targets.builtin import compilation_of

HANG_SECONDS = 10
LONGEST = 4096


def try_case(data: bytes) -> None:
    """What parses has to print, and to parse again as the same case."""
    try:
        case = parse(data.decode(errors="replace"))
    except CaseError:
        return
    text = print_case(case)
    assert print_case(parse(text)) == text


def try_ptx(data: bytes) -> None:
    module = PtxModule(data.decode(errors="replace"))
    for name in module.functions:
        try:
            decode_kernel(module.entry(name))
        except KernelError:
            continue


def case_seeds() -> Iterator[str]:
    """The corpus, and the last stage of each case, which has syntax of its own."""
    for path in case_files([BUILT_IN]):
        case = read_case(path)
        compilation = compilation_of(case, skip_refused=True)
        compilation.finish("kernel")
        yield from (print_case(case), print_case(type(case)(compilation.kernel, inputs=case.inputs)))


def ptx_seeds() -> Iterator[str]:
    nvrtc = Nvrtc(DEFAULT_ARCH, prelude=prelude())
    for case in map(read_case, case_files([BUILT_IN])):
        if any(known.target == "builtin" for known in case.known):
            continue
        (module,) = nvrtc.compile([compilation_of(case, skip_refused=True).finish("kernel").text])
        assert isinstance(module, Module)
        yield re.sub(r"//.*\n", "", module.ptx)
    nvrtc.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parser", choices=["case", "ptx"])
    parser.add_argument("--inputs", type=Path, help="a folder that keeps libFuzzer's inputs")
    args, flags = parser.parse_known_args()
    seeds, attempt = (case_seeds, try_case) if args.parser == "case" else (ptx_seeds, try_ptx)
    inputs = args.inputs or Path(tempfile.mkdtemp(prefix="tilefuzz-"))
    inputs.mkdir(exist_ok=True)
    for number, text in enumerate(seeds()):
        (inputs / f"seed-{number}").write_text(text, encoding="utf-8")
    atheris.Setup(
        [sys.argv[0], str(inputs), f"-timeout={HANG_SECONDS}", f"-max_len={LONGEST}", *flags], attempt
    )
    atheris.Fuzz()
