"""What a campaign draws for TileLang."""

from tilefuzz.generators.profile import Construct, Exclusion, Feature, Profile, TileSizes
from tilefuzz.ir.dtypes import SOURCE_TYPES

PROFILE = Profile(
    dtypes=SOURCE_TYPES,
    features=frozenset(Feature) - {Feature.TUNING_STEPS},
    without=frozenset({Construct.SCHEDULES, Construct.COPIES}),
    exclusions=(
        *(
            Exclusion(f"atomic_{op}", SOURCE_TYPES, "tilelang/language/atomic.py has no such function")
            for op in ("and", "xor", "exchange", "cas")
        ),
        *(
            Exclusion(name, SOURCE_TYPES, "tilelang.language has no such function")
            for name in ("expm1", "multiply_high")
        ),
    ),
    # A warp multiplies 16 rows by 8 columns over 32 bytes, and `wgmma` takes 64 rows: src/cuda/op/gemm.cc.
    tiles=TileSizes(
        extents=(1, 2, 3, 4, 7, 8, 8, 16, 16, 17, 24, 32, 32, 33, 64, 64, 128),
        elements=2048,
        product_extents=(16, 16, 32, 32, 48, 64, 64),
        product_depths=(32, 32, 64, 128),
        work=600_000,
    ),
    atomics=True,
)
