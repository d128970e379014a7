"""Record what a GPU answers to each instruction of the table, for tests on machines that have none.

Run `python -m tests.devices.emulator.recording` on an sm_90 card. Then move the table's `[not recorded]`
rows under `[recorded on an H100]`, since a test holds those headings to what the file has.
"""

import argparse
import zlib
from contextlib import closing
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np

from tests.devices.emulator.table import ROWS, answers, bits_of, card_runs, form_of, operands_of
from tilefuzz.devices.select import open_device

RECORDING = Path(__file__).with_name("h100.npz")
LINES = 128
FORMS = sorted(set(map(form_of, ROWS)))
FLOATS = {16: (np.float16, ml_dtypes.bfloat16), 32: (np.float32,), 64: (np.float64,)}
# Ties, and the ends of the integer types and of the narrow float types.
NUMBERS = [0, 0.5, 1, 1.5, 2.5, 2**-9, 2**-14, 2**-24, 448, 464, 57344, 61440, 65504, 65520, np.inf, np.nan]
NUMBERS += [2.0**bits + off for bits in (7, 8, 15, 16, 31, 32, 63, 64) for off in (-1, -0.5, 0)]


@cache
def edges(width):
    """The bits at which integers and floats of this width change their behaviour, and their neighbours."""
    found = {0, 8, 16, 32, 64, 256, 1 << width - 1}
    for kind in FLOATS[width]:
        limits = ml_dtypes.finfo(kind)
        with np.errstate(over="ignore"):
            values = np.array([*NUMBERS, limits.max, limits.smallest_normal], kind)
        found.update(np.concatenate([values, -values]).view(f"u{width // 8}").tolist())
    return np.array(sorted({(bits + off) % 2**width for bits in found for off in (-1, 0, 1)}), np.uint64)


def drawn(random, width, count):
    if width == 1:
        return random.integers(0, 2, count, np.uint64)
    if width == 8:
        return random.integers(0, 256, count, np.uint64)
    kinds = [
        random.choice(edges(width), count),
        random.integers(0, 2**width, count, np.uint64),
        random.integers(0, 70, count, np.uint64),
        (random.normal(size=count) * 50).astype(FLOATS[width][0]).view(f"u{width // 8}").astype(np.uint64),
        random.choice(edges(16), count) << np.uint64(width - 16) | random.choice(edges(16), count),
    ]
    return np.choose(random.choice([0, 0, 0, 1, 1, 2, 3, 4], count), kinds)


def operands(form, count, seed=0):
    """The table's own rows of this form, and then drawn ones."""
    random = np.random.default_rng([seed, zlib.crc32(form.encode())])
    widths = [1 if value == "F" else 4 * len(value) for value in operands_of(form)[0]]
    lines = np.stack([drawn(random, width, count) for width in widths], axis=1)
    if form.startswith(("div.s", "div.u", "rem.")):
        # The ISA leaves these open: a divisor of 0, and the least value over -1.
        overflows = (lines[:, 1] == 1 << widths[1] - 1) & (lines[:, 2] == 2 ** widths[2] - 1)
        lines[overflows | (lines[:, 2] == 0), 2] = 3
    if form.startswith("fns"):
        # The ISA leaves a base beyond 31 open.
        lines[:, 2] %= 32
    if form.split()[0].endswith(("e2m3x2", "e3m2x2")):
        # The two bits above each value have to be zero.
        lines[:, 1] &= 0x3F3F
    own = [bits_of(row) for row in ROWS if form_of(row) == form]
    lines[: len(own)] = own
    return lines


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=RECORDING)
    parser.add_argument("--lines", type=int, default=LINES, help="for each instruction; 1024 at most")
    args = parser.parse_args()
    with closing(open_device("gpu")) as gpu:
        forms = [form for form in FORMS if card_runs(gpu.capability, form)]
        recorded = {form: answers(gpu, form, operands(form, args.lines)) for form in forms}
        np.savez_compressed(args.file, **recorded)
        print(f"{len(recorded)} instructions on {gpu.description}")
