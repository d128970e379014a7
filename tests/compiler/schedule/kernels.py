"""Kernels that several test files schedule."""

MATRIX = """
def kernel(A: i32[4, 6], B: i32[4, 6]):
    for i in range(4):
        for j in range(6):
            B[i, j] = A[i, j]
"""

CHAIN = """
def kernel(A: i32[8], C: i32[8]):
    B = alloc(i32[8], "local")
    for i in range(8):
        with block("B"):
            v = spatial(8, i)
            B[v] = A[v] * 2
    for j in range(8):
        with block("C", where=j < 5):
            w = spatial(8, j)
            C[w] = B[w] + 1
"""

STENCIL = """
def kernel(A: i32[9], C: i32[8]):
    B = alloc(i32[9], "local")
    for i in range(9):
        with block("B"):
            v = spatial(9, i)
            B[v] = A[v] * 2
    for j in range(8):
        with block("C"):
            w = spatial(8, j)
            C[w] = B[w] + B[w + 1]
"""

ROW_SUMS = """
def kernel(A: i32[3, 5], C: i32[3]):
    S = alloc(i32[3], "global")
    for i in range(3):
        for k in range(5):
            with block("S"):
                v = spatial(3, i)
                r = reduce(5, k)
                with init():
                    S[v] = 7
                S[v] += A[v, r]
    for j in range(3):
        with block("C"):
            w = spatial(3, j)
            C[w] = S[w]
"""

# Its producer's input changes before the consumer runs.
OVERWRITTEN = CHAIN.replace("    for j", "    A[3] = 0\n    for j")

BARRIER = """
def kernel(A: i32[2, 4]):
    for i in range(2):
        for t in threads(4):
            with block("rotate"):
                x = A[i, (t + 1) % 4]
                barrier()
                A[i, t] = x
"""

NESTED = """
def kernel(A: i32[16], B: i32[16]):
    for i in range(16):
        with block("outer"):
            v = spatial(16, i)
            with block("inner", where=v < 10):
                B[v] = A[v] + 1
"""

NESTED_TWICE = NESTED.replace('block("outer")', 'block("outer", where=i >= 3)')

SIBLINGS = """
def kernel(A: i32[8], B: i32[8]):
    for i in range(8):
        with block("outer"):
            v = spatial(8, i)
            with block("low", where=v < 2):
                B[v] = A[v] + 1
            with block("high", where=v >= 5):
                B[v] = A[v] + 2
"""

CONSTANT_INDEX = """
def kernel(A: i32[4], C: i32[4]):
    B = alloc(i32[1, 4], "global")
    for i in range(4):
        with block("B"):
            B[0, i] = A[i]
    for j in range(4):
        with block("C"):
            C[j] = B[0, j]
"""
