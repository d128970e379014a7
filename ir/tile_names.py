"""The words of the tile language, which the parser and the printer share. They are NumPy's."""

from tilefuzz.ir.expressions import ReduceOp, ScanOp

REDUCTIONS: dict[ReduceOp, str] = {
    "+": "sum",
    "min": "amin",
    "max": "amax",
    "&": "bitwise_and.reduce",
    "|": "bitwise_or.reduce",
    "^": "bitwise_xor.reduce",
    "argmin": "argmin",
    "argmax": "argmax",
}
SCANS: dict[ScanOp, str] = {
    "+": "cumsum",
    "min": "minimum.accumulate",
    "max": "maximum.accumulate",
    "&": "bitwise_and.accumulate",
    "|": "bitwise_or.accumulate",
    "^": "bitwise_xor.accumulate",
}
