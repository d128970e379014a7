"""Write arrays and assertions on them as short Python, for torch or for NumPy."""

import math
import textwrap
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
WIDTH = 100
# An array of up to so many values is written whole, even if it has a pattern.
FEW = 8
LONGEST_PATTERN = 256


@dataclass(frozen=True)
class Library:
    """`placed` and `fetched` are formats, which move an array to where the kernel runs and back."""

    module: Literal["torch", "np"]
    placed: str = "{}"
    fetched: str = "{}"

    def array(self, values: Array) -> str:
        flat, is_torch = values.ravel(), self.module == "torch"
        dtype = f"torch.{flat.dtype.name}" if is_torch else f'"{flat.dtype.name}"'
        if counted := self._counted(flat):
            text = f"{counted}.{'to' if is_torch else 'astype'}({dtype})"
        else:
            text = f"{self.module}.{'tensor' if is_torch else 'array'}({self.items(flat)}, dtype={dtype})"
        return text + (f".reshape{values.shape}" if values.ndim > 1 else "")

    def items(self, flat: Array) -> str:
        period = _period(flat)
        items = ", ".join(map(self.number, flat[:period]))
        if len(items) > WIDTH // 2:
            items = "\n".join(["", *(f"    {line}" for line in textwrap.wrap(items, WIDTH - 4)), ""])
        repeated = f"[{items}]" + (f" * {math.ceil(flat.size / period)}" if period < flat.size else "")
        return f"({repeated})[:{flat.size}]" if flat.size % period else repeated

    def number(self, value: np.generic) -> str:
        if value.dtype.kind in "biu":
            return repr(value.item())
        number = float(value.item())
        if not math.isfinite(number):
            return repr(number).replace("inf", f"{self.module}.inf").replace("nan", f"{self.module}.nan")
        if number.is_integer() and abs(number) < 1e12 and repr(number) != "-0.0":
            return repr(int(number))
        return repr(_shortest(value))

    def assertion(self, actual: str, expected: Array, tolerance: float) -> list[str]:
        """Hold the array `actual` to its values. Neither library can compare the smallest floats."""
        if expected.dtype.kind not in "biuf" and (self.module == "np" or expected.itemsize == 1):
            actual += ".float()" if self.module == "torch" else '.astype("float32")'
            expected = expected.astype(np.float32)
        within = f"rtol=0, atol={tolerance:.2g}"
        if self.module == "torch":
            nans = ", equal_nan=True" * bool(np.isnan(expected.astype(np.float64)).any())
            check = f"torch.testing.assert_close({actual}, expected, {within}{nans})"
        elif tolerance:
            check = f"np.testing.assert_allclose({actual}, expected, {within})"
        else:
            check = f"np.testing.assert_array_equal({actual}, expected)"
        return [f"expected = {self.array(expected)}", check]

    def _counted(self, flat: Array) -> str | None:
        """Write values that count up or down, or that start again at 1 as the default inputs do."""
        wide = flat.astype(np.float64)
        if flat.size <= FEW or not np.all(abs(wide) < 2**24) or np.signbit(wide[wide == 0]).any():
            return None
        first, last = int(wide[0]), int(wide.max())
        for step in (1, -1):
            if np.array_equal(wide, first + step * np.arange(flat.size)):
                return f"{self.module}.arange({first}, {first + step * flat.size}{', -1' * (step < 0)})"
        if last > 1 and np.array_equal(wide, (np.arange(flat.size) + first - 1) % last + 1):
            bounds = f"{first - 1}, " * (first > 1) + str(first - 1 + flat.size)
            return f"({self.module}.arange({bounds}) % {last} + 1)"
        return None


TORCH_ON_GPU = Library("torch", "{}.cuda()", "{}.cpu()")


def _shortest(value: np.generic) -> float:
    """Give the float of fewest digits that rounds to this one, whether or not it goes through f32."""
    exact, kind = float(value.item()), value.dtype.type
    for digits in range(3, 10 if value.itemsize < 8 else 0):
        near = float(f"{exact:.{digits}g}")
        with np.errstate(over="ignore"):
            if kind(near) == value == kind(np.float32(near)):
                return near
    return exact


def _period(flat: Array) -> int:
    """Give the length of the pattern that an array repeats, or its own length if there is none."""
    bits = flat.view(f"u{flat.itemsize}")
    repeats = np.flatnonzero(bits[1 : bits.size // 2 + 1] == bits[0])[:LONGEST_PATTERN] + 1
    periods = (int(n) for n in repeats if bits.size > FEW and np.array_equal(bits[n:], bits[:-n]))
    return next(periods, bits.size)
