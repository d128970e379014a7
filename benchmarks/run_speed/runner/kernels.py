"""Six kernels as people write them, and a loop that takes one step with them for each line that it reads.

It runs in Triton's Python, either under `tilefuzz run` or with `TRITON_INTERPRET=1`.
"""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass

import torch
import triton
import triton.language as tl

DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") else "cuda"


@dataclass
class Problem:
    """The kernel's first argument is its output."""

    kernel: object
    grid: tuple
    arguments: tuple
    expected: Callable
    tolerance: float = 1e-4


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE).to(dtype)


@triton.jit
def sum_kernel(out, x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


def vector_sum(n):
    x, y = random(n), random(n)
    return Problem(sum_kernel, (triton.cdiv(n, 1024),), (random(n), x, y, n, 1024), lambda: x + y)


@triton.jit
def softmax_kernel(out, x, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    i = tl.program_id(0) * columns + column
    row = tl.load(x + i, column < columns, -float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + i, powers / tl.sum(powers, 0), column < columns)


def softmax(rows, columns):
    x = random(rows, columns)
    arguments = (random(rows, columns), x, columns, triton.next_power_of_2(columns))
    return Problem(softmax_kernel, (rows,), arguments, lambda: x.softmax(1))


@triton.jit
def layer_norm_kernel(out, x, weight, bias, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    i, inside = tl.program_id(0) * columns + column, column < columns
    row = tl.load(x + i, inside, 0.0)
    centred = tl.where(inside, row - tl.sum(row, 0) / columns, 0.0)
    normal = centred / tl.sqrt(tl.sum(centred * centred, 0) / columns + 1e-5)
    tl.store(out + i, normal * tl.load(weight + column, inside) + tl.load(bias + column, inside), inside)


def layer_norm(rows, columns):
    x, weight, bias = random(rows, columns), random(columns), random(columns)
    arguments = (random(rows, columns), x, weight, bias, columns, triton.next_power_of_2(columns))
    return Problem(
        layer_norm_kernel, (rows,), arguments, lambda: torch.layer_norm(x, [columns], weight, bias)
    )


@triton.jit
def scan_kernel(out, x, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    i = tl.program_id(0) * columns + column
    tl.store(out + i, tl.cumsum(tl.load(x + i, column < columns, 0.0), 0), column < columns)


def scan(rows, columns):
    x = random(rows, columns)
    arguments = (random(rows, columns), x, columns, triton.next_power_of_2(columns))
    return Problem(scan_kernel, (rows,), arguments, lambda: x.cumsum(1))


@triton.jit
def product_kernel(out, a, b, m, n, k, BLOCK: tl.constexpr, STEP: tl.constexpr):
    row = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))[:, None]
    column = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, STEP):
        inner = start + tl.arange(0, STEP)
        left = tl.load(a + row * k + inner[None, :], (row < m) & (inner[None, :] < k), 0.0)
        right = tl.load(b + inner[:, None] * n + column, (inner[:, None] < k) & (column < n), 0.0)
        total = tl.dot(left, right, total)
    tl.store(out + row * n + column, total, (row < m) & (column < n))


def matrix_product(m, n, k):
    a, b = random(m, k, dtype=torch.float16), random(k, n, dtype=torch.float16)
    grid, arguments = (triton.cdiv(m, 64), triton.cdiv(n, 64)), (random(m, n), a, b, m, n, k, 64, 32)
    return Problem(product_kernel, grid, arguments, lambda: a.float() @ b.float(), tolerance=1e-2)


@triton.jit
def attention_kernel(out, q, k, v, length, scale, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    tile = (
        tl.program_id(1) * length * WIDTH
        + tl.arange(0, BLOCK)[:, None] * WIDTH
        + tl.arange(0, WIDTH)[None, :]
    )
    own = tile + tl.program_id(0) * BLOCK * WIDTH
    queries = tl.load(q + own)
    highest = tl.full((BLOCK,), -float("inf"), tl.float32)
    weight, total = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK, WIDTH), tl.float32)
    for start in range(0, length, BLOCK):
        scores = tl.dot(queries, tl.trans(tl.load(k + tile + start * WIDTH))) * scale
        higher = tl.maximum(highest, tl.max(scores, 1))
        powers, fade = tl.exp(scores - higher[:, None]), tl.exp(highest - higher)
        total = tl.dot(powers.to(tl.float16), tl.load(v + tile + start * WIDTH), total * fade[:, None])
        highest, weight = higher, weight * fade + tl.sum(powers, 1)
    tl.store(out + own, total / weight[:, None])


def attention(heads, length, width):
    q, k, v = (random(heads, length, width, dtype=torch.float16) for _ in range(3))
    arguments = (random(heads, length, width), q, k, v, length, width**-0.5, width, 64)

    def expected():
        return (q.float() @ k.float().mT * width**-0.5).softmax(2) @ v.float()

    return Problem(attention_kernel, (length // 64, heads), arguments, expected, tolerance=1e-2)


def main():
    torch.manual_seed(0)
    for line in sys.stdin:
        match line.split():
            case ["prepare", name, *sizes]:
                problem = globals()[name](*map(int, sizes))
            case ["compile"]:
                problem.kernel.warmup(*problem.arguments, grid=problem.grid)
            case ["launch"]:
                problem.kernel[problem.grid](*problem.arguments)
            case ["check"]:
                out, tolerance = problem.arguments[0], problem.tolerance
                torch.testing.assert_close(out, problem.expected(), atol=tolerance, rtol=tolerance)
                out.zero_()
        print("done", flush=True)


if __name__ == "__main__":
    main()
