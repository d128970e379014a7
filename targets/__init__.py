"""One adapter per compiler under test."""

# The one place where a target of ours is registered. Nothing is imported, so `--help` can list them.
OWN_TARGETS = {
    "builtin": "tilefuzz.targets.builtin:BuiltinTarget",
    "tvm": "tilefuzz.targets.tvm.target:TvmTarget",
    "tilelang": "tilefuzz.targets.tilelang.target:TileLangTarget",
    "triton": "tilefuzz.targets.triton.target:TritonTarget",
    "gluon": "tilefuzz.targets.gluon.target:GluonTarget",
    "triton-linalg": "tilefuzz.targets.triton_linalg.target:TritonLinalgTarget",
    "flydsl": "tilefuzz.targets.flydsl.target:FlyDslTarget",
}
