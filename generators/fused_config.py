"""Every range and probability of the `fused` family. Its loops and accesses follow `tile_config.py`."""

from tilefuzz.generators.config import Feature
from tilefuzz.ir.dtypes import BF16, F16, F32, F64

# Inputs are multiples of `UNIT`, from `LEAST` to `LARGEST` in magnitude. No term of a sum is then so small
# that it could go missing unseen.
UNIT, LEAST, LARGEST = 1 / 8, 1 / 4, 3 / 2
PERIODS = (61, 67, 71, 73, 79, 83)
# What a mask puts in the place of a score. Its exponential is 0 in every type.
MASKED = -1024.0
# What keeps a variance or a norm away from 0.
EPSILONS = (2.0**-6, 2.0**-10)
# Dividing by one of these makes a value inexact, where exact arithmetic would run out of bits.
DIVISORS = (1.5, 1.25, 3.0, 0.75)

WORKING_TYPES = {F32: 15, F64: 1}
INPUT_TYPES = {F32: 3, F16: 4, BF16: 2, F64: 1}
# A narrow output shows less of what went into it.
OUTPUT_TYPES = {F32: 20, F16: 4, BF16: 1, F64: 1}
FACTOR_TYPES = {F16: 6, F32: 2, BF16: 1}
# With 8 bits in each factor, a longer product could lose a term unseen.
BF16_DEPTH = 16

# Whether a row is in one tile, or a loop streams over it.
FORMS = {"resident": 4, "online-softmax": 3, "weighted-mean": 1, "moments": 2}
NORMALISATIONS = {"softmax": 5, "log-softmax": 1, "layer": 3, "rms": 3, "l2": 1, "l1": 1, "running": 1}
# `tanh` may be off by a part in 2048, which hides the smaller terms of what follows.
ACTIVATIONS = {"sigmoid": 3, "silu": 3, "gelu": 2, "gelu-tanh": 1, "softplus": 2, "soft-cap": 1, "leaky": 2}
MASKS = {"causal": 3, "window": 1, "any": 2}
ENDINGS = {"store": 8, "sum": 1, "max": 1, "atomic": 1}
TRIPS = (1, 2, 2, 3, 3, 4)

PRODUCT_SCORES = Feature(0.55, 1.0)
PRODUCT_RESULTS = Feature(0.55, 1.0)
BIASES = Feature(0.4, 0.7)
MASKED_SCORES = Feature(0.45, 1.0)
PROLOGUES = Feature(0.25, 1.0)
EPILOGUES = Feature(0.4, 0.8)
BASE_TWO = Feature(0.3, 1.0)
RECIPROCALS = Feature(0.4, 0.7)
COLUMNS = Feature(0.12, 1.0)
STATISTICS = Feature(0.25, 1.0)
