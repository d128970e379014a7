"""Build the C++ of TileLang's CPU back end as its own JIT does, and run it between guard zones."""

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tilelang
from tilelang.contrib.cc import get_cplus_compiler

from ...outside.runner.calls import reporting_errors
from ...tir.runner.native import run_guarded

Json = Mapping[str, Any]
HEADER = "#include <tl_templates/cpp/common.h>\n"
# From tilelang/jit/adapter/libgen.py, and for `tl.cpu_parallel` from tilelang/cpu/toolchain.py.
FLAGS = ("-std=c++17", "-fPIC", f"-I{tilelang.env.TILELANG_TEMPLATE_PATH}")
PARALLEL_FLAGS = ("-O2", "-fopenmp")
_SCALARS: dict[str, Callable[[Any], Any]] = {
    "bool": ctypes.c_bool,
    **{f"{sign}int{n}": getattr(ctypes, f"c_{sign}int{n}") for sign in ("", "u") for n in (8, 16, 32, 64)},
    # TileLang's `half` is a class around 16 bits, and so is passed as they would be.
    "float16": lambda value: ctypes.c_uint16(int(np.float16(value).view(np.uint16))),
    "float32": ctypes.c_float,
    "float64": ctypes.c_double,
}


class CppError(Exception):
    """The C++ compiler turns down what TileLang wrote."""


def compiler() -> str | None:
    """Find the C++ compiler that TileLang would call."""
    named = get_cplus_compiler()
    return shutil.which(named) if named else None


def run_natively(
    code: str, launches: Sequence[Json], runs: Sequence[Json], folder: str, parallel: bool
) -> None:
    """Send the runs of a kernel. What outlasts one request goes into `folder`, which the caller removes."""
    command = [str(compiler()), *FLAGS, *(PARALLEL_FLAGS if parallel else ())]
    header = _precompiled(command, Path(folder, "parallel.h" if parallel else "serial.h"))
    with tempfile.TemporaryDirectory(dir=folder) as own:
        library = os.path.join(own, "kernel.so")
        with reporting_errors("codegen"):
            link = ["-include", str(header), "-shared", "-o", library]
            _compile([*command, *link, "-x", "c++", "-"], code.replace(HEADER, ""))
        run_guarded(lambda values: _launch(ctypes.CDLL(library), launches, values), runs)


def _precompiled(command: list[str], header: Path) -> Path:
    """Precompile TileLang's header, which takes several times as long as a kernel."""
    if not header.exists():
        header.write_text(HEADER)
        _compile([*command, "-x", "c++-header", str(header), "-o", f"{header}.gch"])
    return header


def _compile(command: list[str], code: str = "") -> None:
    plain = os.environ | {"LC_ALL": "C"}
    done = subprocess.run(command, input=code, capture_output=True, text=True, env=plain, check=False)
    if done.returncode:
        first = re.search(r"error: (.*)", done.stderr)
        raise CppError(first[1] if first else done.stderr)


def _launch(library: ctypes.CDLL, launches: Sequence[Json], values: list[Any]) -> None:
    scratch: dict[str, Any] = {}

    def argument(given: Json) -> Any:
        if "scratch" in given:
            value = scratch.setdefault(given["scratch"], np.full(given["bytes"], 0x5A, np.uint8))
        else:
            value = values[given["position"]] if "position" in given else given["number"]
        return _SCALARS[given["dtype"]](value) if "dtype" in given else ctypes.c_void_p(value.ctypes.data)

    for launch in launches:
        library[launch["entry"]](*map(argument, launch["parameters"]))
