"""Run what a Triton-to-linalg tool made on the CPU. Exported scripts hold this text."""

import ctypes
import itertools
import mmap
import re
import subprocess
from pathlib import Path
from random import Random
from typing import Any

import llvmlite.binding as llvm

LOWERING = [
    "--convert-elementwise-to-linalg",
    "--eliminate-empty-tensors",
    "--empty-tensor-to-alloc-tensor",
    "--one-shot-bufferize=allow-return-allocs-from-loops",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--arith-expand",
    "--convert-scf-to-cf",
    # The C library gets only the functions for which LLVM has no intrinsic, such as `erf`.
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]
SCALARS = {
    "i1": ctypes.c_bool,
    "i32": ctypes.c_int32,
    "i64": ctypes.c_int64,
    "f32": ctypes.c_float,
    "f64": ctypes.c_double,
}
GRID_ARGUMENTS = 6
# An access this far from a buffer faults, and meets no other memory.
MOAT = 1 << 26


class Zone:
    """Memory between two guard zones of noise. With no `data`, it holds noise too."""

    def __init__(self, size: int, data: bytes | None, seed: int, guard: int = 4096, moat: int = MOAT) -> None:
        self.start, self.end, length = guard, guard + size, size + 2 * guard
        self.noise = Random(seed).randbytes(length).replace(b"\0", b"\1")
        self.pages = mmap.mmap(-1, length + 2 * moat, mmap.MAP_PRIVATE)
        base = ctypes.addressof(ctypes.c_char.from_buffer(self.pages))
        for first in (base, base + moat + length + -length % mmap.PAGESIZE) if moat else ():
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(first), ctypes.c_size_t(moat), 0)
        self.address, self.memory = base + moat + guard, memoryview(self.pages)[moat : moat + length]
        self.memory[:] = self.noise if data is None else self.noise[:guard] + data + self.noise[-guard:]

    def contents(self) -> bytes:
        return bytes(self.memory[self.start : self.end])

    def is_trampled(self) -> bool:
        parts = slice(self.start), slice(self.end, None)
        return any(self.memory[part] != self.noise[part] for part in parts)


def for_upstream(linalg: str) -> str:
    """Make the tool's result readable for upstream MLIR.

    The tool may be built on an older MLIR, and leaves hints for its own hardware.
    """
    text = re.sub(r"(?m)(= bufferization\.to_tensor .* : memref<([^>]*)>)$", r"\1 to tensor<\2>", linalg)
    text = re.sub(r"(linalg\.matmul) \{(indexing_maps = \[[^]]*\]),? ?", r"\1 \2 {", text)
    # That is how a cast rounds anyway.
    text = text.replace(" {round_mode = #hfusion.round_mode<rint>}", "")
    return re.sub(r"(?m)^ *annotation\.mark .*$", "", text)


def lower(linalg: str, mlir_opt: str, mlir_translate: str) -> str:
    """Turn the tool's result into LLVM IR."""
    text = for_upstream(linalg)
    for command in ([mlir_opt, *LOWERING], [mlir_translate, "--mlir-to-llvmir"]):
        text = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    return text


class Kernel:
    """Its parameters are any workspaces of the tool's, the kernel's own, the grid, and the program id."""

    def __init__(self, linalg: str, mlir_opt: str, mlir_translate: str) -> None:
        header = next(line for line in linalg.splitlines() if "func.func @kernel(" in line)
        self.types = re.findall(r"%[\w.$-]+: (memref<.|\w+)", header)
        # MLIR's own runtime copies strided memrefs.
        for library in Path(mlir_opt).resolve().parents[1].glob("lib/libmlir_c_runner_utils.so*"):
            llvm.load_library_permanently(str(library))
        self.temporaries: list[Zone] = []
        self.hooks = {
            "malloc": ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(self.allocate),
            "free": ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda address: None),
        }
        text = lower(linalg, mlir_opt, mlir_translate)
        for name, hook in self.hooks.items():
            text = text.replace(f"@{name}(", f"@guarded_{name}(")
            llvm.add_symbol(f"guarded_{name}", ctypes.cast(hook, ctypes.c_void_p).value)
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = llvm.get_host_cpu_features().flatten()
        machine = llvm.Target.from_default_triple().create_target_machine(features=features, opt=0)
        self.engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine)
        self.engine.finalize_object()

    def allocate(self, size: int) -> int:
        self.temporaries.append(Zone(size, None, -1 - len(self.temporaries), guard=256, moat=0))
        return self.temporaries[-1].address

    def launch(self, arguments: dict[str, Any], grid: list[int]) -> dict[str, bytes]:
        """Run every program.

        A buffer is given as bytes, and comes back so. A guard zone that changes raises AssertionError.
        """
        spare = len(self.types) - len(arguments) - GRID_ARGUMENTS
        arguments = {f"the tool's workspace {n}": bytes(4096) for n in range(spare)} | arguments
        zones: dict[str, Zone] = {}
        words: list[Any] = []
        for (name, value), kind in zip(arguments.items(), self.types, strict=False):
            if not isinstance(value, bytes):
                words.append(SCALARS[kind](value))
                continue
            zone = zones[name] = Zone(len(value), value, len(zones))
            # Twice the pointer, then the offset, the size and the stride.
            fields = (zone.address, zone.address, 0, len(value), 1)
            unranked = [ctypes.c_int64(1), (ctypes.c_int64 * 5)(*fields)]
            words += unranked if kind == "memref<*" else map(ctypes.c_int64, fields)
        function = ctypes.CFUNCTYPE(None)(self.engine.get_function_address("kernel"))
        extents = [*grid, 1, 1][:3]
        for program in itertools.product(*map(range, extents)):
            self.temporaries.clear()
            function(*words, *extents, *program)
            assert not any(zone.is_trampled() for zone in self.temporaries), "a write outside a temporary"
        for name, zone in zones.items():
            assert not zone.is_trampled(), f"a write outside {name}"
        return {name: zone.contents() for name, zone in zones.items()}
