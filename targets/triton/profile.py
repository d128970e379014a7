"""What campaigns draw for the targets that start from Triton source."""

from tilefuzz.generators.profile import Construct, Exclusion, Profile, TileSizes
from tilefuzz.ir.dtypes import BF16, F16, SOURCE_TYPES, U8
from tilefuzz.ir.features import Feature

UNSUPPORTED_CONSTRUCTS = frozenset({Construct.BLOCKS, Construct.SCHEDULES, Construct.COPIES})
# Every extent is a power of two, and a product sums over at least 32 bytes: see `tiles.py`.
TILES = TileSizes(
    extents=(1, 2, 4, 8, 16, 32, 64, 128),
    elements=4096,
    # Hopper's own products and its warp specialisation need 64 rows, so that is drawn more often.
    product_extents=(8, 16, 32, 64, 64, 128),
    product_depths=(32, 64, 128),
    work=1_000_000,
)
PRODUCT_EXCLUSIONS = tuple(
    Exclusion(name, (U8,), "language/semantic.py, `dot`") for name in ("dot", "matmul")
)
EXCLUSIONS = (
    *(
        Exclusion(f"atomic_{op}", (F16, BF16), "language/semantic.py, `_validate_atomic_rmw_element_type`")
        for op in ("min", "max", "exchange")
    ),
    *PRODUCT_EXCLUSIONS,
)
# No tensor has elements of less than a byte (language/core.py, `dtype`), and no program sees its warps.
DTYPES = tuple(dtype for dtype in SOURCE_TYPES if not dtype.is_packed)
FEATURES = frozenset(
    {Feature.MATH, Feature.INEXACT, Feature.BITCASTS, Feature.WHILE_LOOPS, Feature.JUMPS, Feature.CALLS}
)
PROFILE = Profile(DTYPES, UNSUPPORTED_CONSTRUCTS, EXCLUSIONS, TILES, atomics=True, features=FEATURES)
