"""Compile batches of CUDA C++ kernels to PTX with the NVRTC wheel; no toolkit or driver is needed."""

import glob
import hashlib
import os
import re
import shutil
import tempfile
import time
import weakref
from collections.abc import Sequence
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from tilefuzz.devices.architectures import compute_capability
from tilefuzz.devices.device import Module
from tilefuzz.ir.outcomes import BrokenEnvironmentError, Fault, Verdict

INSTALL = "pip install 'cuda-bindings==13.0.*' 'nvidia-cuda-nvrtc==13.0.*' 'nvidia-cuda-runtime==13.0.*'"
# NVRTC precompiles the headers that precede the first declaration, so the prelude is a header.
PRELUDE_HEADER = "tilefuzz_prelude.cuh"
UNIT = "kernels.cu"
DIRECTORY_PREFIX = "tilefuzz-nvrtc-"
# This file exists while NVRTC runs, so that it can be blamed for the death of its process.
BUSY = "busy"
# The room for precompiled headers. Those of Hopper's tile operations need more than the default of 256 MiB.
PRECOMPILED_BYTES = 1 << 30
INCLUDE = "--include-path="
# A checkout has the compiler's own sources beside the headers of its kernels.
NO_HEADERS = (".cc", ".cpp", ".py", ".pyc")


def load_bindings() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except Exception as error:  # The loader's errors share no narrower base class.
        raise BrokenEnvironmentError(f"NVRTC cannot be loaded: {error}\nFix: {INSTALL}") from error
    return nvrtc


def header_directory() -> Path:
    """Find where the runtime wheel keeps `cuda_fp16.h` and its relatives."""
    try:
        files = metadata.files("nvidia-cuda-runtime") or []
    except metadata.PackageNotFoundError:
        files = []
    for file in files:
        if file.name == "cuda_fp16.h":
            return Path(str(file.locate())).parent
    raise BrokenEnvironmentError(f"The CUDA headers are not installed.\nFix: {INSTALL}")


def first_error(log: str) -> Fault:
    """NVRTC prints `file(line): error: cause`, then the source line."""
    lines = [line.strip() for line in log.splitlines() if line.strip()] or ["no log"]
    index = next((i for i, line in enumerate(lines) if re.search(r"\berror\b", line)), 0)
    located = re.fullmatch(r".*?\(\d+\): (.*)", lines[index])
    quote = "".join(lines[index + 1 : index + 2]) if located else ""
    return Fault(Verdict.INTERNAL_ERROR, f"NVRTC: {located[1] if located else lines[index]}", quote)


def was_compiling(temporary_folder: Path) -> bool:
    """Tell whether the process that had this folder was inside NVRTC when it died or hung."""
    return any(temporary_folder.glob(f"{DIRECTORY_PREFIX}*/{BUSY}"))


@cache
def headers_digest(folder: str) -> str:
    digest = hashlib.sha1()
    # Unlike `Path.rglob`, this follows links to folders.
    for file in map(Path(folder).joinpath, sorted(glob.glob("**", root_dir=folder, recursive=True))):
        if file.suffix not in NO_HEADERS and file.is_file():
            digest.update(os.fsencode(file.relative_to(folder)) + file.read_bytes())
    return digest.hexdigest()


def remove_directory(directory: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(directory, ignore_errors=True)


class Nvrtc:
    """An optimising compiler for one architecture and one prelude. Do not fork after using it."""

    def __init__(self, arch: str, *, prelude: str, options: Sequence[str] = ("--fmad=false",)) -> None:
        self.arch = arch
        self.cpu_seconds = 0.0
        self._api = load_bindings()
        self._prelude, self._own_options, self._prelude_works = prelude, options, False
        supported = self._api.nvrtcGetSupportedArchs()[1]
        if compute_capability(arch) not in supported:
            known = ", ".join(f"sm_{number}" for number in supported)
            raise BrokenEnvironmentError(f"NVRTC {self.version} cannot compile for {arch}; it knows {known}.")
        # It is only reserved, and headers that outgrow it are silently compiled anew each time.
        self._api.nvrtcSetPCHHeapSize(PRECOMPILED_BYTES)
        headers = header_directory()
        self._directory = Path(tempfile.mkdtemp(prefix=DIRECTORY_PREFIX))
        self._remove = weakref.finalize(self, remove_directory, str(self._directory), os.getpid())
        (self._directory / PRELUDE_HEADER).write_text(prelude + "\n", encoding="utf-8")
        self._options = [
            os.fsencode(option)
            for option in (
                f"--gpu-architecture={arch.replace('sm_', 'compute_')}",
                "--no-cache",
                "--disable-warnings",
                "--pch",
                f"--pch-dir={self._directory}",
                "--pch-messages=false",
                f"--include-path={self._directory}",
                f"--include-path={headers}",
                *options,
            )
        ]

    @property
    def version(self) -> str:
        _, major, minor = self._api.nvrtcVersion()
        return f"{major}.{minor}"

    def without_prelude(self) -> tuple["Nvrtc", str, Sequence[str]]:
        """Give a compiler like this one for sources that stand alone, the prelude, and the options."""
        return Nvrtc(self.arch, prelude="", options=self._own_options), self._prelude, self._own_options

    @cached_property
    def fingerprint(self) -> tuple[str, ...]:
        """Two with the same make the same PTX of a source, wherever their headers lie."""
        options = (
            headers_digest(option.removeprefix(INCLUDE)) if option.startswith(INCLUDE) else option
            for option in self._own_options
        )
        return self.arch, self._prelude, *options

    def compile(self, sources: Sequence[str], options: Sequence[str] = ()) -> list[Module | Fault]:
        """Give a result per source. Sources that were compiled together share one `Module`."""
        if not sources:
            return []
        result = self._compile_unit("\n".join(sources), options)
        if isinstance(result, Module):
            self._prelude_works = True
            return [result] * len(sources)
        self._check_prelude()
        if len(sources) == 1:
            return [result]
        half = len(sources) // 2
        return self.compile(sources[:half], options) + self.compile(sources[half:], options)

    def close(self) -> None:
        self._remove()

    def _check_prelude(self) -> None:
        """Bad options or missing headers fail every source, and are no source's fault."""
        if not self._prelude_works and isinstance(fault := self._compile_unit(""), Fault):
            raise BrokenEnvironmentError(f"Not even an empty kernel file compiles. {fault.message}")
        self._prelude_works = True

    def _compile_unit(self, text: str, further_options: Sequence[str] = ()) -> Module | Fault:
        api, start = self._api, time.process_time()
        unit = f'#include "{PRELUDE_HEADER}"\n#pragma nv_hdrstop\n{text}\n'
        # A NUL would end the C string, and silently drop the kernels after it.
        encoded = unit.replace("\0", " ").encode(errors="replace")
        _, program = api.nvrtcCreateProgram(encoded, UNIT.encode(), 0, [], [])
        options, busy = [*self._options, *map(os.fsencode, further_options)], self._directory / BUSY
        try:
            busy.touch()
            (status,) = api.nvrtcCompileProgram(program, len(options), options)
            busy.unlink()
            if status == api.nvrtcResult.NVRTC_SUCCESS:
                return Module(read_text(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX))
            log = read_text(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog)
            return first_error(log or status.name)
        finally:
            api.nvrtcDestroyProgram(program)
            self.cpu_seconds += time.process_time() - start


def read_text(program: Any, get_size: Any, get_text: Any) -> str:
    text = bytearray(get_size(program)[1])
    get_text(program, text)
    return text.rstrip(b"\0").decode(errors="replace")
