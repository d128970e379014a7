"""The types in which a temporary may be allocated, to be viewed as the type that it has in the case."""

from collections.abc import Mapping

_FP8 = ("float8_e4m3", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu")


def _vectors(names: tuple[str, ...], bits: int, least: int, most: int) -> dict[str, int]:
    counts = (lanes for lanes in (1, 2, 4, 8, 16, 32, 64) if least <= lanes <= most)
    return {name + f"x{lanes}" * (lanes > 1): bits * lanes // 8 for lanes in counts for name in names}


# The bytes of each type that `PrintType` has in a back end's code generator, in TileLang's src/*/codegen.
# HIP and the CPU list only what CUDA lacks.
CARRIERS: Mapping[str, Mapping[str, int]] = {
    "cuda": {
        **_vectors(("float4_e2m1fn",), 4, 2, 64),
        **_vectors(_FP8, 8, 1, 32),
        **_vectors(("int8", "uint8"), 8, 2, 32),
        **_vectors(("int16", "uint16"), 16, 2, 8),
        **_vectors(("float16", "bfloat16"), 16, 2, 16),
        **_vectors(("int32", "uint32", "float32"), 32, 2, 8),
        **_vectors(("tfloat32",), 32, 1, 8),
        **_vectors(("int64", "uint64", "float64"), 64, 2, 4),
    },
    "hip": {
        **_vectors(("float8_e4m3fnuz", "float8_e4m3b11fnuz", "float8_e5m2fnuz"), 8, 1, 16),
        **_vectors(("float32",), 32, 32, 32),
    },
    "cpu": {
        **_vectors(("int16", "uint16"), 16, 16, 16),
        **_vectors(("int32", "uint32", "float32"), 32, 16, 16),
        **_vectors(("int64", "uint64", "float64"), 64, 8, 16),
    },
}


def carrier_on(back_end: str, asked: str) -> tuple[str, int]:
    """Give the type that a value of the option `carrier` stands for on a back end, and its bytes."""
    own = list(CARRIERS[back_end].items())
    return own[list(CARRIERS["cuda"]).index(asked) % len(own)]
