"""What campaigns draw for the Triton-to-linalg tools."""

from tilefuzz.generators.profile import Exclusion, Profile, TileSizes
from tilefuzz.ir.dtypes import BF16, E4M3, E5M2
from tilefuzz.ir.functions import SIGNATURES
from tilefuzz.ir.tile_names import SCANS
from tilefuzz.targets.triton.functions import IN_LANGUAGE
from tilefuzz.targets.triton.profile import DTYPES, FEATURES, PRODUCT_EXCLUSIONS, UNSUPPORTED_CONSTRUCTS

# A CPU has no instructions for these, so a wrong rounding could be LLVM's and not the tool's.
NON_NATIVE_TYPES = (BF16, E4M3, E5M2)
# No layout or warp depends on a tile's size here, so small ones do.
TILES = TileSizes(
    extents=(1, 2, 4, 8, 16, 32),
    elements=512,
    product_extents=(4, 8, 16),
    product_depths=(32, 64),
    work=50_000,
)
_DTYPES = tuple(each for each in DTYPES if each not in NON_NATIVE_TYPES)
_IN_LIBRARY = "triton-ascend's tools make it a call of a library that only their hardware has"
_IN_DIALECT = "triton-ascend 3.6 wraps it in a dialect that MLIR lacks"
_IN_LIBDEVICE = "Triton has it only in libdevice, which is a GPU's"
_OWN_FUNCTIONS = (*IN_LANGUAGE, "abs", "invert", "divide")
EXCLUSIONS = (
    *PRODUCT_EXCLUSIONS,
    *(Exclusion(name, _DTYPES, _IN_LIBDEVICE) for name in SIGNATURES if name not in _OWN_FUNCTIONS),
    *(Exclusion(name, _DTYPES, _IN_LIBRARY) for name in ("cumsum", "flip", "take_along_axis")),
    *(Exclusion(name, _DTYPES, _IN_DIALECT) for name in SCANS.values() if name != "cumsum"),
)
# Atomics become operations of Ascend's own dialects too.
PROFILE = Profile(_DTYPES, UNSUPPORTED_CONSTRUCTS, EXCLUSIONS, TILES, atomics=False, features=FEATURES)
