"""Cases with functions, further types and control flow, for the targets that take one number at a time."""

from dataclasses import replace
from textwrap import dedent

from tilefuzz.ir.dtypes import DTYPES
from tilefuzz.ir.functions import SIGNATURES
from tilefuzz.ir.parser import parse

CONTROL = {
    "while": """
        def kernel(A: i32[4], n: i32):
            for i in parallel(4):
                x = variable(n + i)
                while x != 1:
                    x = x // 2 if x % 2 == 0 else 3 * x + 1
                    A[i] += 1

        inputs = {"n": 6}
        """,
    "jumps": """
        def kernel(A: i32[40], n: i32):
            for i in range(40):
                if i == 1:
                    continue
                if i > n:
                    break
                A[i] += i

        inputs = {"n": 6}
        """,
    "jumps in loops that are not serial": """
        def kernel(A: i32[4, 4], n: i32):
            for i in threads(4):
                if i == 1:
                    continue
                for j in unrolled(4):
                    if j > n:
                        break
                    A[i, j] += j

        inputs = {"n": 2}
        """,
    "while around threads": """
        def kernel(A: i32[4]):
            while A[0] < 20:
                for t in threads(4):
                    A[t] *= 2
        """,
    "calls": """
        def add(X: i32[4], total: i32[1], at: i32):
            for j in range(at):
                total[0] += X[j]

        def twice(X: i32[4], Y: i32[4], total: i32[1], at: i32):
            total[0] = 0
            add(X, total, at)
            if total[0] > 1:
                Y[at] = 2 * total[0]

        def kernel(A: i32[4], B: i32[4]):
            for t in threads(4):
                total = alloc(i32[1])
                twice(A, B, total, t)
        """,
    "bit casts": """
        def kernel(A: f32[2], B: u32[2], C: f64[2], D: i64[2]):
            for i in range(2):
                B[i] = bitcast(u32, A[i]) ^ u32(i)
                C[i] = bitcast(f64, D[i] + i64(4607182418800017408))
        """,
    "wide unsigned integers": """
        def kernel(A: u64[3], B: u32[3], C: u16[3], D: f64[3], n: u64, x: f64):
            for i in range(3):
                A[i] = (n >> u64(i)) // 3 + min(n, 5)
                B[i] = u32(n >> 32) % u32(i + 7)
                C[i] = u16(n > 9223372036854775808) + u16(65000)
                D[i] = x + 4294967296.0

        inputs = {"n": 18446744073709551615, "x": 1.0000152587890625}
        """,
}
WARPS = """
    def kernel(A: i32[64], B: i32[64, 9]):
        for t in threads(64):
            a = shuffle(A[t], (t + 1) % 8, width=8)
            b = shuffle_xor(A[t], 5)
            c = shuffle_up(A[t], 2, width=16)
            d = shuffle_down(A[t], 3)
            e = ballot(A[t] % 3 == 0)
            f = warp_any(A[t] > 50)
            g = warp_sum(A[t])
            h = warp_min(A[t])
            k = warp_max(A[t])
            B[t, 0] = a
            B[t, 1] = b
            B[t, 2] = c
            B[t, 3] = d
            B[t, 4] = i32(e)
            B[t, 5] = i32(f)
            B[t, 6] = g
            B[t, 7] = h
            B[t, 8] = k
    """


def case_of(text, target, **options):
    return replace(parse(dedent(text)), options={target: options})


def functions_on(dtype, *profiles, without=()):
    """Write a kernel that applies to values of one type each function that none of the profiles excludes."""
    dtype = DTYPES[dtype]
    lines = []
    for name, signature in SIGNATURES.items():
        is_excluded = name in without or any(each.excludes(name, dtype) for each in profiles)
        if signature.takes(dtype) and not is_excluded:
            x = "B[i]" if name in ("arccosh", "floor", "ceil", "round", "trunc") else "A[i]"
            operators = {"divide": f"{x} / B[i]", "invert": f"~{x}"}
            value = operators.get(name, f"{name}({', '.join([x, 'B[i]'][: signature.operands])})")
            lines.append(f"        C[{len(lines)}, i] = {dtype}({value})\n")
    values = {"A": [0.25, 0.625, 0.875], "B": [1.5, 2.5, 3.25]} if dtype.is_float else {"A": [0, 77, 4096]}
    signature = f"A: {dtype}[3], B: {dtype}[3], C: {dtype}[{len(lines)}, 3]"
    return f"def kernel({signature}):\n    for i in range(3):\n{''.join(lines)}\ninputs = {values}\n"
