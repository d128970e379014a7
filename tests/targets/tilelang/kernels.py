"""Small kernels, on one of which each spelling has something to say."""

from tilefuzz.ir.parser import parse

SCALARS = parse("""
def kernel(A: i32[3, 2, 40], F: f32[40], B: i32[3, 2, 40], G: f32[3, 2, 40], n: i32):
    for m in grid(3):
        for r in grid(2):
            S = alloc(i32[5, 8], "shared")
            for i in parallel(40):
                S[i // 8, i % 8] = min(max(A[m, r, i], 3), 50) << 1
            for j in parallel(40):
                x = S[4 - j // 8, j % 8] ^ A[0, 1, 39]
                G[m, r, j] = F[j] * F[j] + F[0] * 4.0 if j < n and not x == 2 else min(max(F[j], -3.0), 3.0)
                B[m, r, j] = 0
                for k in unrolled(3):
                    if (x + 3) // 4 > k:
                        B[m, r, j] += truncdiv(x, 3)
            for s in range(2):
                B[m, r, s] = B[m, r, 39 - s] - 1
inputs = [{"n": 7}, {"n": 33}]
""")
CONTROL = parse("""
def add(A: i32[64], B: i32[64], count: i32[1]):
    for i in parallel(64):
        if i % 5 == 0:
            continue
        B[i] += A[i] * count[0]
    count[0] += 1

def kernel(A: i32[64], B: i32[64], C: i32[4], n: i32):
    count = alloc(i32[1])
    count[0] = 0
    while count[0] < n:
        count[0] += 1
        if count[0] == 2:
            continue
        add(A, B, count)
        if B[1] > 30:
            break
    for k in range(4):
        if k == n:
            break
        C[k] = B[k] + count[0]
inputs = [{"n": 0}, {"n": 3}, {"n": 9}]
""")
WARPS = parse("""
def kernel(A: i32[32], B: i32[32], U: u32[32]):
    S = alloc(i32[32], "shared")
    for t in threads(32):
        a = shuffle_up(A[t], 2, width=8)
        b = shuffle(a, 3)
        c = shuffle_xor(a, 5)
        d = shuffle_down(c, 1)
        e = warp_sum(d)
        p = warp_any(a > 30)
        m = ballot(a % 3 == 0)
        S[t] = a + b + e + i32(p)
        barrier()
        B[t] = S[31 - t]
        U[t] = m
""")
FUNCTIONS = parse("""
def kernel(A: f32[32], B: f32[32, 6]):
    for i in parallel(32):
        x = A[i] * 0.03125
        B[i, 0] = exp(x)
        B[i, 1] = 1.0 / (x + 1.0)
        B[i, 2] = sqrt(x) / 3.0
        B[i, 3] = abs(round(x))
        B[i, 4] = arctan(x)
        B[i, 5] = bitcast(f32, ~bitcast(i32, A[i]))
""")
TILES = parse("""
def kernel(A: f16[32, 64], P: f16[10, 32], B: f16[16, 64], C: f32[16, 64], D: f16[16], E: f16[16, 32]):
    x = A[16:32, :]
    y = A[0:16, :]
    B[:, :] = x * y + x
    z = f32(y)
    atomic_add(C[:, :], z)
    w = A[0:16, 32:64]
    D[:] = amax(abs(w), axis=1)
    e = load(P[0:16, :], pad=3)
    E[:, :] = e
inputs = {"A": cycle([1, -2, 3, 0, -5, 4, 2])}
""")
PRODUCT = parse("""
def kernel(A: f16[64, 32], B: f16[32, 64], C: f32[64, 64]):
    C[:, :] = dot(A[:, :], B[:, :], C[:, :])
inputs = {"A": cycle([1, 0, -1, 2, 3]), "B": cycle([1, 2, -1, 0, 0, 5, -3])}
""")
PIPELINE = parse("""
def kernel(A: f32[8, 160], B: f32[8, 32]):
    t = alloc(f32[8, 32], "tile")
    t[:, :] = 1.0
    for k in range(5, stages=3):
        x = A[:, k * 32 : k * 32 + 32]
        t[:, :] = t[:, :] + x
    B[:, :] = t[:, :]
""")
WORKSPACE = parse("""
def kernel(A: i32[64], B: i32[64]):
    W = alloc(i32[64], "global")
    for i in parallel(64):
        W[i] = A[i]
    for j in parallel(64):
        B[j] = W[63 - j]
    B[0] += B[5]
""")
LOCAL = parse("""
def kernel(A: i32[64], B: i32[64]):
    for i in parallel(64):
        L = alloc(i32[2, 2])
        L[1, 0] = A[i]
        B[i] = L[1, 0]
    B[0] += B[5]
""")
BYTE_PRODUCT = parse("""
def kernel(A: i8[16, 32], B: i8[16, 32], C: i32[16, 16]):
    C[:, :] = dot(A[:, :], transpose(B[:, :]))
inputs = {"A": cycle([1, 0, -100, 2, 3]), "B": cycle([1, 2, -1, 0, 90, 5, -3])}
""")
SHORT_PRODUCT = parse("""
def kernel(A: bf16[32, 48], B: bf16[32, 32], C: f32[48, 32]):
    C[:, :] = dot(transpose(A[:, :]), B[:, :])
inputs = {"A": cycle([1, 0, -1, 2, 3]), "B": cycle([1, 2, -1, 0, 0, 5, -3])}
""")
VARIABLE = parse("""
def kernel(A: i32[64], B: i32[64], n: i32):
    k = variable(n)
    k += A[3]
    for i in parallel(64):
        B[i] = A[i] + k
    if A[1] > 5 or n == 3:
        B[0] += B[5]
inputs = [{"n": 0}, {"n": 3}]
""")
SUMS = parse("""
def kernel(A: f64[8, 4], B: f64[8], C: i32[9]):
    for i in parallel(8):
        total = variable(f64(16777217.0))
        for k in range(4):
            total += A[i, k]
        B[i] = total
    for j in range(8):
        C[j + 1] = C[j] + 1
""")
BATCHES = parse("""
def kernel(A: f32[32, 32], R: f32[32], X: i32[2, 4, 8], Y: i32[2, 8, 4]):
    R[:] = sum(A[:, :], axis=1)
    x = X[:, :, :] + 1
    t = transpose(x, (0, 2, 1))
    Y[:, :, :] = t
""")
BLOCKS = parse("""
def kernel(A: i32[6, 3], B: i32[6, 3]):
    for m in grid(6):
        for r in grid(3):
            B[m, r] = A[m, r] + 1
""")
ATOMICS = parse("""
def kernel(A: f32[32], V: f32[32], Old: f32[32], S: i16[1], N: i32[2]):
    for i in parallel(32):
        old = atomic_add(A[i], V[i])
        Old[i] = old
    N[1] = N[0]
    atomic_add(N[0], i32(S[0]))
""")
