"""What campaigns draw for the targets that start from Triton source."""

from tilefuzz.generators.profile import Construct, Exclusion, Profile, TileSizes
from tilefuzz.ir.dtypes import BF16, F16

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
EXCLUSIONS = tuple(
    Exclusion(f"atomic_{op}", (F16, BF16), "language/semantic.py, `_validate_atomic_rmw_element_type`")
    for op in ("min", "max", "exchange")
)
PROFILE = Profile(without=UNSUPPORTED_CONSTRUCTS, exclusions=EXCLUSIONS, tiles=TILES, atomics=True)
