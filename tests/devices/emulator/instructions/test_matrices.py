"""Matrix moves. The expected layouts are those of the PTX ISA."""

import numpy as np
import pytest

from tests.devices.kernels import compiled, job
from tilefuzz.devices.emulator.device import Emulator

# Lane t names row t, and the rows lie in memory in the opposite order.
MOVE = """KERNEL k(unsigned short* A, unsigned* B) {{
    __shared__ __align__(16) unsigned short S[256];
    int t = threadIdx.x;
    unsigned r[4] = {{B[4 * t], B[4 * t + 1], B[4 * t + 2], B[4 * t + 3]}};
    for (int i = t; i < 256; i += 32) S[i] = A[i];
    __syncwarp();
    unsigned p = __cvta_generic_to_shared(S + {row});
    asm volatile("{instruction};" : "+r"(r[0]), "+r"(r[1]), "+r"(r[2]), "+r"(r[3]) : "r"(p) : "memory");
    __syncwarp();
    for (int i = t; i < 256; i += 32) A[i] = S[i];
    for (int i = 0; i < 4; i++) B[4 * t + i] = r[i];
}}"""
MEMORY = np.arange(256, dtype=np.uint16)
REGISTERS = np.arange(1000, 1256, dtype=np.uint16)


def moved(device, verb, count, transposed, row="8 * (31 - t)"):
    registers = "{" + ", ".join(f"%{n}" for n in range(count)) + "}"
    operands = f"{registers}, [%4]" if verb == "ld" else f"[%4], {registers}"
    opcode = f"{verb}matrix.sync.aligned.m8n8.x{count}{'.trans' * transposed}.shared.b16"
    module = compiled(MOVE.format(row=row, instruction=f"{opcode} {operands}"))
    ((seen,),) = device.run(module, [job({"A": MEMORY, "B": REGISTERS}, threads=32)])
    return seen


@pytest.mark.parametrize("verb", ["ld", "st"])
@pytest.mark.parametrize(("count", "transposed"), [(1, False), (4, False), (2, True)])
def test_four_lanes_hold_a_row_of_a_matrix_or_else_a_column(device, verb, count, transposed):
    memory, registers = MEMORY.copy(), REGISTERS.copy()
    for m in range(count):
        matrix = memory.reshape(32, 8)[::-1][8 * m : 8 * m + 8]
        lines, held = matrix.T if transposed else matrix, registers.reshape(32, 4, 2)[:, m]
        if verb == "ld":
            held[:] = lines.reshape(32, 2)
        else:
            lines[:] = held.reshape(8, 8)
    seen = moved(device, verb, count, transposed)
    assert seen.fault is None
    assert (seen.buffers["A"].tolist(), seen.buffers["B"].tolist()) == (memory.tolist(), registers.tolist())


@pytest.mark.parametrize(("row", "verdict"), [("8 * t + 2", "misaligned"), ("8 * t + 200", "out-of-bounds")])
def test_a_row_must_be_aligned_and_inside_its_array(row, verdict):
    assert moved(Emulator(), "st", 1, False, row).fault.verdict == verdict
