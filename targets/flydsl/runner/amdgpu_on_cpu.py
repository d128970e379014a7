"""Run the LLVM IR of an AMDGPU kernel on the CPU. Exported scripts hold this text.

Each buffer lies between guard zones, and a read or a write of one is reported instead of made. The threads
of a block run one after another, unless they have barriers to wait at or values to exchange.
"""

import ctypes
import math
import re
import struct
import threading
from bisect import bisect_right, insort
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from .waves import Waves, wave_instruction

GUARD_BYTES = 4096
JUNK = 0xA5
FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
NARROW = ("half", "bfloat", "float")
# The significant bits, and the exponent of the least number.
FLOAT_GRIDS = {"half": (11, -24), "bfloat": (8, -133), "float": (24, -149), "double": (53, -1074)}
FLOAT_LITERAL = re.compile(r"(?<= )(?:[+-](?:inf|qnan)|f0x(?:[0-9A-F]{8}){1,2}|-?\d\.\d+e[+-]\d+)\b")
# A narrowing to bfloat is a library call on x86, and few systems have the library.
RUNTIME = """
declare ptr @host_access(ptr, i64, i64, i64)
declare ptr @host_alloca(i64, i64)
declare void @host_barrier()
declare i32 @host_bpermute(i32, i32, i32)
declare i32 @host_swizzle(i32, i32, i32)
declare i32 @host_dpp(i32, i32, i32)
declare i32 @host_ballot(i32, i32, i32)
declare float @host_round_to_odd(i64, i64)
declare float @host_narrow_to_odd(double)

define bfloat @__truncsfbf2(float %x) {
  %bits = bitcast float %x to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %bias = add i32 %odd, 32767
  %biased = add i32 %bits, %bias
  %rounded = lshr i32 %biased, 16
  %is_nan = fcmp uno float %x, %x
  %chosen = select i1 %is_nan, i32 32704, i32 %rounded
  %narrow = trunc i32 %chosen to i16
  %result = bitcast i16 %narrow to bfloat
  ret bfloat %result
}
"""


class AccessError(AssertionError):
    """The arguments are a verdict and a message."""


def size_of(type_: str) -> int:
    match = re.fullmatch(r"(?:[<\[](\d+) x )?(?:i(\d+)|(half|bfloat|float|double))[>\]]?", type_)
    if not match:
        raise NotImplementedError(f"the CPU cannot stand in for an access of {type_}")
    return -(-int(match[1] or 1) * int(match[2] or FLOAT_BITS[match[3]]) // 8)


def exact_literal(match: re.Match[str]) -> str:
    """Rewrite a float literal as a double's bits.

    A newer LLVM than llvmlite's writes names, bit patterns and rounded decimals.
    """
    literal = match[0]
    if literal.startswith("f0x"):
        (value,) = struct.unpack(">f" if len(literal) == 11 else ">d", bytes.fromhex(literal[3:]))
    elif math.isfinite(value := float(literal.replace("qnan", "nan"))) and value:
        line = match.string[match.string.rfind("\n", 0, match.start()) + 1 : match.start()]
        bits, least = FLOAT_GRIDS[re.findall(r"\b(half|bfloat|float|double)\b", line)[-1]]
        exponent = max(math.frexp(value)[1] - bits, least)
        value = math.ldexp(round(math.ldexp(value, -exponent)), exponent)
    return f"0x{struct.pack('>d', value).hex().upper()}"


def for_host(line: str, number: int, sizes: Sequence[int] = ()) -> str:
    """Rewrite a line, with calls to the host for what a GPU would do. See `entry` for `sizes`."""

    def checked(name: str, pointer: str, size: object, alignment: object, writes: int) -> str:
        arguments = f"ptr {pointer}, i64 {size}, i64 {alignment}, i64 {writes}"
        return f"  %{name}{number} = call ptr @host_access({arguments})\n"

    if m := re.fullmatch(r"(  %\S+ = load (.+?), ptr )(.+), align (\d+).*", line):
        return checked("from", m[3], size_of(m[2]), m[4], 0) + f"{m[1]}%from{number}, align 1"
    if m := re.fullmatch(r"(  store (<.+?>|\S+) .+?, ptr )(.+), align (\d+).*", line):
        return checked("to", m[3], size_of(m[2]), m[4], 1) + f"{m[1]}%to{number}, align 1"
    pointer = r"ptr (?:align (\d+) )?(getelementptr .+?\)|\S+)"
    if m := re.fullmatch(
        rf"(  call void @llvm.mem\w+)\S*\({pointer}, {pointer}, (i\d+ (\d+)), i1 false\)", line
    ):
        ends = checked("from", m[5], m[7], m[4] or 1, 0) + checked("to", m[3], m[7], m[2] or 1, 1)
        return f"{ends}{m[1]}(ptr %to{number}, ptr %from{number}, {m[6]}, i1 false)"
    if m := re.fullmatch(r"(  %\S+) = alloca (.+?)(?:, i\d+ (\d+))?, align \d+", line):
        return f"{m[1]} = call ptr @host_alloca(i64 {number}, i64 {size_of(m[2]) * int(m[3] or 1)})"
    if m := re.fullmatch(r"(  %\S+) = call .*@llvm.amdgcn.(workitem|workgroup).id.x\(\)", line):
        return f"{m[1]} = add i32 %{m[2]}, 0"
    if m := re.fullmatch(r"(  %\S+) = ([su])itofp (i32|i64) (\S+) to bfloat", line):
        # The CPU would round twice, by way of float.
        widen = "bitcast" if m[3] == "i64" else "sext" if m[2] == "s" else "zext"
        return (
            f"  %wide{number} = {widen} {m[3]} {m[4]} to i64\n"
            f"  %odd{number} = call float @host_round_to_odd(i64 %wide{number}, i64 {int(m[2] == 'u')})\n"
            f"{m[1]} = fptrunc float %odd{number} to bfloat"
        )
    if m := re.fullmatch(r"(  %\S+) = fptrunc double (\S+) to (half|bfloat)", line):
        return (
            f"  %odd{number} = call float @host_narrow_to_odd(double {m[2]})\n"
            f"{m[1]} = fptrunc float %odd{number} to {m[3]}"
        )
    if m := re.match(r"declare (\w+) @(__ocml_([a-z0-9]+)_f\d+)\((.*?)\)", line):
        return library_function(m[2], m[3], m[1], m[4].split(", "))
    if m := re.fullmatch(r"(  %\S+) = call .*@llvm.(min|max)\w+.bf16\(bfloat (\S+), bfloat (\S+)\)", line):
        # On x86, llvmlite's LLVM can widen an operand of these twice. No valid case gives them a NaN.
        return (
            f"  %first{number} = fcmp {'olt' if m[2] == 'min' else 'ogt'} bfloat {m[3]}, {m[4]}\n"
            f"{m[1]} = select i1 %first{number}, bfloat {m[3]}, bfloat {m[4]}"
        )
    if m := re.match(r"define amdgpu_kernel void @\S+?\((.*?)\) ", line):
        return entry(re.findall(r"(<\{[^%]*\}>|\w+)[^%]*%\d+", m[1]), sizes)
    if rewritten := wave_instruction(line, number):
        return rewritten
    if line == "  call void @llvm.amdgcn.s.barrier()":
        return "  call void @host_barrier()"
    if re.match(r"target |declare |  fence ", line):
        return ""
    if re.search(r"amdgcn|^  (%\S+ = )?(load|store|alloca|call void) ", line):
        raise NotImplementedError(f"the CPU cannot stand in for `{line.strip()}`")
    return line.replace(" dso_local ", " ")


def entry(types: list[str], sizes: Sequence[int]) -> str:
    """Write the kernel's first lines. It takes its position, and each argument as an i64 or a double.

    A tensor with a dynamic layout has a second parameter, a packed structure. `sizes` fills those in order.
    """
    casts = {"ptr": "inttoptr", "i64": "bitcast", "double": "bitcast", **dict.fromkeys(NARROW, "fptrunc")}
    passed, lines, remaining = ["i32 %workgroup", "i32 %workitem"], [], iter(sizes)
    for n, type_ in enumerate(types):
        if type_.startswith("<{"):
            fields = re.findall(r"i\d+", type_)
            values = ", ".join(f"{field} {next(remaining)}" for field in fields)
            lines += [
                f"  %layout{n} = alloca {type_}",
                f"  store <{{ {', '.join(fields)} }}> <{{ {values} }}>, ptr %layout{n}",
                f"  %{n} = load {type_}, ptr %layout{n}",
            ]
        else:
            passed.append(f"{'double' if type_ in FLOAT_BITS else 'i64'} %argument{n}")
            lines.append(for_host(f"  %{n} = {casts.get(type_, 'trunc')} {passed[-1]} to {type_}", -1 - n))
    header = f"define void @kernel({', '.join(passed)}) {{"
    return "\n".join([header, "start:", *lines, f"  br label %{len(types)}", f"{len(types)}:"])


def library_function(symbol: str, name: str, result: str, types: list[str]) -> str:
    """Define a function of AMD's maths library by the C library's, which works in doubles."""
    if result not in FLOAT_BITS or set(types) != {result}:
        raise NotImplementedError(f"the CPU cannot stand in for {symbol}")
    widen, narrow = ("fpext", "fptrunc") if result in NARROW else ("bitcast", "bitcast")
    operands = range(len(types))
    lines = [f"define {result} @{symbol}({', '.join(f'{result} %x{n}' for n in operands)}) {{"]
    lines += [f"  %wide{n} = {widen} {result} %x{n} to double" for n in operands]
    if name == "rsqrt":
        lines += ["  %root = call double @llvm.sqrt.f64(double %wide0)", "  %y = fdiv double 1.0, %root"]
    else:
        lines.append(f"  %y = call double @{name}({', '.join(f'double %wide{n}' for n in operands)})")
    return "\n".join(
        [*lines, for_host(f"  %z = {narrow} double %y to {result}", 0), f"  ret {result} %z", "}"]
    )


def narrow_to_odd(value: float) -> float:
    """Round to a float whose last bit says whether it is exact, so that a second rounding does no harm."""
    if not math.isfinite(value):
        return value
    bits, least = FLOAT_GRIDS["float"]
    exponent = max(math.frexp(value)[1] - bits, least)
    scaled = math.ldexp(abs(value), -exponent)
    return math.copysign(math.ldexp(int(scaled) | (not scaled.is_integer()), exponent), value)


def round_to_odd(value: int, is_unsigned: int) -> float:
    value = value % 2**64 if is_unsigned else value
    excess = max(0, abs(value).bit_length() - 24)
    return float((value >> excess | (value % (1 << excess) != 0)) << excess)


class Memory:
    """Every buffer that a kernel can reach, and the first access that went wrong."""

    def __init__(self) -> None:
        self.buffers: dict[object, Any] = {}
        # Where each buffer starts, with its size and its name.
        self.spans: list[tuple[int, int, str]] = []
        # A thread may add a local buffer while another looks an address up.
        self.lock = threading.Lock()
        self.fault: AccessError | None = None
        self.spare = np.zeros(GUARD_BYTES, np.uint8)

    def allocate(self, key: object, size: int, name: str) -> Any:
        """The bytes that go with this key, full of junk."""
        if key not in self.buffers:
            whole = np.empty(size + 3 * GUARD_BYTES, np.uint8)
            self.buffers[key] = whole[GUARD_BYTES + -whole.ctypes.data % GUARD_BYTES :][:size]
            with self.lock:
                insort(self.spans, (self.buffers[key].ctypes.data, size, name))
        self.buffers[key].fill(JUNK)
        return self.buffers[key]

    def alloca(self, site: int, size: int) -> int:
        return int(self.allocate((site, threading.get_ident()), size, "a local buffer").ctypes.data)

    def access(self, address: int, count: int, alignment: int, writes: int) -> int:
        """The address to use: a harmless one, if this one is wrong."""
        with self.lock:
            start, size, name = self.spans[max(0, bisect_right(self.spans, (address + GUARD_BYTES,)) - 1)]
        offset, access = address - start, f"a {'write' if writes else 'read'} of {count} bytes"
        if not -GUARD_BYTES <= offset < size + GUARD_BYTES:
            fault = AccessError("out-of-bounds", f"{access} far from every buffer")
        elif not 0 <= offset <= size - count:
            fault = AccessError("out-of-bounds", f"{access} at byte {offset} of {name}, which has {size}")
        elif offset % alignment:
            fault = AccessError("misaligned", f"{access} at byte {offset} of {name} claims align {alignment}")
        else:
            return address
        self.fault = self.fault or fault
        return int(self.spare.ctypes.data)


class HostKernel:
    """Call it with an array for each buffer and a number for each scalar, by name."""

    def __init__(self, text: str, blocks: int, threads: int, sizes: Sequence[int] = ()) -> None:
        self.blocks, self.threads, self.memory, self.waves = blocks, threads, Memory(), Waves()
        self.threads_meet = re.search(r"@llvm\.amdgcn\.(s\.barrier|ds\.|update\.dpp|ballot)", text)
        lines = re.sub(r",? addrspace\(\d+\)", "", FLOAT_LITERAL.sub(exact_literal, text)).splitlines()
        source = "\n".join(for_host(line, number, sizes) for number, line in enumerate(lines))
        self.shared = dict(re.findall(r"^@(\S+) = external global (.+), align", source, re.MULTILINE))
        word = ctypes.c_int64
        self.callbacks = {
            "host_access": ctypes.CFUNCTYPE(word, word, word, word, word)(self.memory.access),
            "host_alloca": ctypes.CFUNCTYPE(word, word, word)(self.memory.alloca),
            "host_barrier": ctypes.CFUNCTYPE(None)(self.wait),
            "host_round_to_odd": ctypes.CFUNCTYPE(ctypes.c_float, word, word)(round_to_odd),
            "host_narrow_to_odd": ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_double)(narrow_to_odd),
        }
        exchange = ctypes.CFUNCTYPE(*[ctypes.c_uint32] * 4)
        self.callbacks |= {name: exchange(function) for name, function in self.waves.functions.items()}
        for name, callback in self.callbacks.items():
            llvm.add_symbol(name, ctypes.cast(callback, ctypes.c_void_p).value)
        for name, memory in self.fresh_shared_memory().items():
            llvm.add_symbol(name, memory.ctypes.data)
        library = dict(re.findall(r"%y = call double @(\w+)\((.*)\)", source))
        declarations = "".join(f"declare double @{name}({operands})\n" for name, operands in library.items())
        self.engine = compiled(source + RUNTIME + declarations)

    def fresh_shared_memory(self) -> dict[str, Any]:
        return {n: self.memory.allocate(n, size_of(t), "a shared buffer") for n, t in self.shared.items()}

    def __call__(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Run the kernel and give each buffer afterwards, or raise `AccessError`."""
        buffers, values = {}, []
        for name, value in arguments.items():
            if isinstance(value, np.ndarray):
                memory = buffers[name] = self.memory.allocate((name,), value.nbytes, name).view(value.dtype)
                memory[:] = value.ravel()
                value = memory.ctypes.data
            values.append((ctypes.c_double if isinstance(value, float) else ctypes.c_int64)(value))
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_int32, ctypes.c_int32, *map(type, values))
        kernel = prototype(self.engine.get_function_address("kernel"))
        self.memory.fault = None
        for block in range(self.blocks):
            self.fresh_shared_memory()
            self.run_block([partial(kernel, block, thread, *values) for thread in range(self.threads)])
        if self.memory.fault:
            raise self.memory.fault
        return buffers

    def run_block(self, threads: list[Any]) -> None:
        self.barrier = threading.Barrier(len(threads))
        self.waves.start(len(threads))

        def run(number: int) -> None:
            threads[number]()
            # Nobody waits for a thread that has ended.
            self.barrier.abort()
            self.waves.end(number)

        with ThreadPoolExecutor(len(threads)) as pool:
            list((pool.map if self.threads_meet else map)(run, range(len(threads))))

    def wait(self) -> None:
        with suppress(threading.BrokenBarrierError):
            self.barrier.wait()


def compiled(source: str) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # Later extensions have conversions that flush subnormals.
    features = "+f16c" if llvm.get_host_cpu_features().get("f16c") else ""
    machine = llvm.Target.from_default_triple().create_target_machine(features=features, opt=0, jit=True)
    module = llvm.parse_assembly(source)
    module.verify()
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine
