"""The ranges and probabilities of the families of tiles. They are drawn from as those of `config.py` are.

The extents of tiles are not here, since each target's profile has its own.
"""

from tilefuzz.generators.config import Feature
from tilefuzz.ir.dtypes import (
    BF16,
    BOOL,
    E2M1,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    I4,
    I8,
    I16,
    I32,
    I64,
    U4,
    U8,
    U16,
    U32,
    U64,
)
from tilefuzz.ir.expressions import BinaryOp, ReduceOp, Scope
from tilefuzz.ir.statements import AtomicOp, LoopKind

# Pipeliners, vectorisers and bulk copies match only kernels that look like a tutorial's. So only this share
# of the cases has any of the features that are marked "odd" below, and their shares are shares of those.
IRREGULAR = Feature(0.65)

# Sizes

RUNS = (2, 2, 2, 3)  # of a case with run-time scalars; any other has one
RANKS = (2, 2, 2, 2, 1, 1, 3)
MAX_RANK = 3
SMALL_TILES = Feature(0.5)  # odd: an extent may be any of the profile's, and not only one of the larger half
# A run goes over at most so many of the largest tiles, and spends this much work on each element.
LARGEST_TILES_PER_RUN = 5
WORK_PER_ELEMENT = 5

# Types and data

DTYPE_WEIGHTS = {F32: 18, I32: 7, F16: 6, BF16: 2, I64: 2, I8: 2, U8: 1, I16: 1, E4M3: 1, E5M2: 1, BOOL: 1}
DTYPE_WEIGHTS |= {U16: 6, U32: 12, U64: 8, F64: 16, I4: 30, U4: 25, E2M1: 30}
INPUT_MAGNITUDE = 60
PEAK_MAGNITUDE = 999  # of inputs that compete in a minimum or a maximum
INPUT_BITS = 15  # of inputs that are combined bit by bit
# An input repeats with a prime period, so that no row or tile lands on the same values again.
PERIODS = (31, 37, 41, 43, 47, 53, 59, 61, 67, 71, 73, 79, 83, 89, 97, 101, 103, 107, 109, 113, 127, 131)
# If every maximum saw a whole period, all would be equal. So the period is this many times what one sees.
LONG_PERIODS = (257, 521, 1031)
PERIOD_MARGIN = 4
BIT_DENSITY = 0.7  # how many of the values that one `|` combines have a given bit, on average
SENTINEL_PERIOD = 7

# Loops

# The loops of a grid. An order of blocks can go wrong only where there are several rows of several.
BLOCK_COUNTS = ((), (2,), (2,), (2,), (3,), (1,), (2, 2), (1, 2), (2, 1), (4,), (2, 3), (4, 3))
TRIPS = (2, 3, 3, 4, 4, 5, 6, 1)
NO_TRIPS = Feature(0.05)  # odd: a loop's constant bounds leave it empty
STAGES = (None, 2, 2, 3, 3, 3, 4, 5, 1, 0)
STEPPED_LOOPS = Feature(0.4)  # `range(0, 96, 32)` for `range(3)`
RUNTIME_TRIPS = Feature(0.3, 0.8)
LOOP_FORMS = {"start": 2, "backward": 2, "triangular": 2, "loaded": 2, "unrolled": 1, "carried": 3}
ODD_LOOPS = Feature(0.4, 0.7)  # odd: a loop has one of those forms
LOOP_STARTS = (1, 2)
CONDITIONS = {"bound": 4, "parity": 3, "scalar": 2, "loaded": 2}
ELSE = Feature(1, 0.35)

# Accesses

ROW_BYTES = 16
UNALIGNED = Feature(0.4)  # odd: rows and windows need not keep to multiples of ROW_BYTES
RAGGED = Feature(0.4, 0.6)  # the last tile along an axis sticks out of the buffer
UNALIGNED_TAILS = Feature(0.85, 0.6)  # the same, where the buffer may end anywhere
LONE_TILE_CUT = 4  # of the only tile of an axis, no more than this part sticks out
PADDING = Feature(0.3, 0.5)  # odd: the buffer goes on after the last tile
SHIFTS = Feature(0.3, 0.5)  # odd: the first tile starts inside the buffer, or before it
MARGINS = (1, 1, 2, 3, 5)  # of padding and shifts, in units of the alignment
RUNTIME_SHIFTS = Feature(0.25, 0.5)
OWN_AXES = Feature(0.35, 0.5)  # odd: a loop has an axis of the buffer to itself
OTHER_AXES = Feature(0.5, 0.6)  # odd: blocks need not run along the rows, nor trips along the columns
INVARIANT_ACCESSES = Feature(0.3, 0.3)  # odd: an access does not move with a loop
INDIRECT_LOADS = Feature(0.2, 0.5)  # odd: a table says which tile a trip loads
INDEX_TILES = Feature(0.15, 0.5)  # odd: `arange` stands for the slices
GATHERED_LOADS = Feature(0.6, 0.7)  # one of those index tiles comes from a table
MASKS = Feature(0.25, 0.4)  # odd
MASK_FORMS = {"bound": 4, "period": 2, "triangle": 2}
MASK_PERIODS = (2, 3, 4)
RUNTIME_MASKS = Feature(0.4, 0.7)
OTHER_PADS = Feature(0.5, 0.7)  # odd: the pad is not 0
EARLY_LOADS = Feature(0.6, 0.7)  # odd: a load stands anywhere before its use
STORED_CASTS = Feature(0.3, 0.7)

# Values

OPERATION_COUNTS = (0, 0, 1, 1, 2)  # on the way from a load to its use
OPERATIONS = {"+": 6, "-": 3, "*": 4, "max": 2, "min": 1, "select": 2, "negate": 1, "^": 2, "%": 1}
OPERANDS = {"constant": 3, "tile": 4, "vector": 4, "element": 1, "scalar": 1, "position": 1}
CONSTANTS = (2, 3, 1, 4, 5, 7)
DATA_MASKS = Feature(1, 0.4)  # a select compares data, and not positions
LOADED_CASTS = Feature(0.25, 0.5)  # a value is loaded in another type
BOUND_LOADS = Feature(0.7)  # `x = A[...]`, and not the load in place
FRESH_VALUES = Feature(1, 0.2)  # a new load, though an earlier value waits to be used
REUSED_VALUES = Feature(0.7, 0.4)  # a value that has been used already, or one that a loop carries
SOURCES = {"value": 6, "reduction": 2, "scan": 1, "product": 1, "rearranged": 2}
COMPOUND_VALUES = Feature(0.5, 0.7)  # odd: a value has any of those sources

# Buffers of a block

STAGING = Feature(0.3, 0.7)  # odd: a tile passes through a buffer
STAGING_SCOPES: dict[Scope, int] = {"shared": 3, "tile": 1}
WINDOW_SCOPES: dict[Scope, int] = {"shared": 7, "tile": 1}
WINDOWS = Feature(0.25, 0.6)  # odd: an operand is a window of a larger tile
MOVING_WINDOWS = Feature(0.4)  # a window's start depends on a loop
INNER_ALLOCS = Feature(0.3, 0.7)  # odd: a buffer is declared where it is used, and not ahead of the loops

# Carried values

CARRIED_SCOPES: dict[Scope, int] = {"tile": 2, "shared": 2, "param": 1}
CARRIED_IN_MEMORY = Feature(0.25, 0.6)  # odd: a carried tile has any of those scopes
INITIAL_VALUES = {"identity": 5, "constant": 3, "loaded": 2}
# "from" is `x - old`, "sign" multiplies by 1 or -1, and "replace" drops the old value.
UPDATES = {"+": 9, "max": 4, "min": 2, "-": 1, "from": 2, "sign": 1, "replace": 1, "^": 4, "|": 1, "&": 1}
SWAPPED_UPDATES = Feature(1, 0.25)  # `x + old` for `old + x`

# matmul

PRODUCT_TYPES = {F16: 8, BF16: 3, F32: 3, I8: 3, E4M3: 2, E5M2: 2, U8: 4, F64: 8, I4: 20}
MIXED_FP8 = Feature(0.3)
F16_ACCUMULATORS = Feature(0.2)
PRODUCT_MAGNITUDE = 7  # of a loaded operand
WIDE_PRODUCT_MAGNITUDES = {U8: 255, F64: 2**20}
TRANSPOSED_OPERANDS = Feature(0.5, 0.5)
PROLOGUES = Feature(0.3, 0.6)  # odd: an operand is computed, or cast from another type
HOISTED_OPERANDS = Feature(0.3, 0.5)  # an operand is loaded ahead of the loops, as attention's queries are
SHARED_OPERANDS = Feature(0.2, 0.5)  # odd: an operand has another use too
CHAINS = Feature(0.15)  # the left operand is a product itself
BATCHES = Feature(0.15)  # odd
BATCH_EXTENTS = (2, 1, 3, 4)
K_LOOPS = Feature(0.85)
ADDENDS = Feature(0.5)  # a product outside a loop is added to a tile
# For `dot(a, b, acc)`, a trip has `acc + dot(a, b)`, or rescales `acc`, or leaves it out if it is the first.
ACCUMULATIONS = {"sum": 3, "scaled": 2, "first": 2}
ODD_ACCUMULATIONS = Feature(0.35)  # odd
STARTED_ACCUMULATORS = Feature(0.3)  # odd: the accumulator does not start at 0
PERSISTENT = Feature(0.15)  # a block takes several tiles of the result in turn
SPLIT_K = Feature(0.2)
SPLITS = (2, 2, 3)
ATOMIC_SPLITS = Feature(0.6)  # the parts meet by `atomic_add`, and not in a workspace
EPILOGUES = Feature(0.45)
EPILOGUE_LENGTHS = (1, 1, 2, 3)
FINAL_STEPS = Feature(0.3)  # odd: a result is reduced, scanned or rearranged before it is stored

# pipelines

PIPELINED_PRODUCTS = Feature(0.45)
PIPELINE_STAGES = (2, 2, 3, 3, 3, 4, 4, 5, 1, 0)
NESTS = Feature(0.3)
OUTER_TRIPS = (2, 2, 3, 1)
CARRIED_COUNTS = (1, 1, 1, 2, 2, 3)
CARRIED_SHAPES = {"tile": 4, "vector": 1, "scalar": 2}
# Each carried value has this many times the room of the one before, so that it can be updated from that one.
LEAST_ROOM = 2**7
ROOM_RATIO = 2**6
EXTRA_STATEMENTS = (0, 1, 1, 2, 2, 3)  # besides one update of each carried value
STATEMENTS = {"store": 5, "load": 4, "update": 2, "staged": 2, "recurrence": 1, "atomic": 1}
PLAIN_STATEMENTS = ("store", "load")
GUARDS = Feature(0.55, 0.4)  # odd
DISTANCES = (1, 1, 2, 3)  # in trips, from a store to the load that sees it

# tile-reductions

REDUCERS: dict[ReduceOp, int] = {"+": 9, "max": 4, "min": 3, "argmax": 2, "argmin": 1, "^": 3, "|": 2, "&": 2}
# "kept" leaves an axis of 1, and "broadcast" combines the result with each element that went into it.
FOLD_FORMS = {"reduced": 14, "scan": 4, "broadcast": 3, "kept": 1, "all": 1}
BROADCAST_OPERATORS: tuple[BinaryOp, ...] = ("-", "+")
ANY_AXIS = Feature(1, 0.5)  # and not just the last
REVERSE_SCANS = Feature(1, 0.4)
COMPUTED_OPERANDS = Feature(0.3)  # a reduction's operand is more than a load
REDUCTION_LOOPS = Feature(0.7)
REDUCTION_STAGES = (None, None, None, 2, 3, 1)
FOLD_COUNTS = (1, 1, 1, 2)
LATE_REDUCTIONS = Feature(0.1)  # the loop combines whole tiles, and the reduction follows it
RUNNING_RESULTS = Feature(0.25, 0.7)  # odd: each trip stores the carried value

# tile-shapes

CHAIN_LENGTHS = (1, 2, 2, 3, 3, 4, 5)
REARRANGEMENTS = {"transpose": 6, "reshape": 6, "stack": 4, "split": 4, "flip": 3, "gather": 3, "sort": 2}
REARRANGEMENTS |= {"broadcast": 2}
COPY_STEPS = {"stage": 6, "cast": 4, "window": 3, "fill": 3, "patch": 3, "element": 1}
COPIES = Feature(0.35)  # the chain is of those steps
COPY_LENGTHS = (1, 1, 2, 2, 3, 0)
MIXED_CHAINS = Feature(0.5, 0.3)  # odd: a step is of the other kind, or is arithmetic
SHAPE_LOOPS = Feature(0.25)
SECTIONS = (2, 2, 2, 4, 3)
COMPUTED_POSITIONS = Feature(1, 0.3)  # a gather rotates its axis, and needs no table
SINGLE_ELEMENTS = Feature(1, 0.35)  # a patch is one element

# atomics

ATOMIC_OPS: dict[AtomicOp, int] = {"add": 6, "max": 3, "min": 3, "and": 2, "or": 2, "xor": 2}
ATOMIC_OPS |= {"exchange": 2, "cas": 2}
ATOMIC_TYPES = {I32: 4, F32: 4, F16: 3, BF16: 2, I64: 2, U32: 6, U64: 5, F64: 6}
# Who issues an atomic: a block for a tile, each lane of a loop for an element, or a block for an element.
ATOMIC_FORMS = {"tile": 6, "lanes": 4, "uniform": 1}
ATOMIC_SCOPES: dict[Scope, int] = {"param": 12, "shared": 4, "global": 1}
ATOMIC_COUNTS = (1, 1, 1, 2)
LANE_KINDS: dict[LoopKind, int] = {"parallel": 3, "threads": 2}
LANE_COUNTS = (4, 8, 16, 32, 64, 128, 1, 3, 7, 31, 33, 100, 129, 256)
OLD_VALUES = Feature(0.3)
COLLISIONS = Feature(0.8, 0.75)  # blocks, trips or lanes meet in an element
SCATTERS = Feature(0.4)  # a table gives each element's place, as in a histogram
BINS = (4, 2, 1, 3, 7, 8, 16, 33)
STRAY_BINS = Feature(0.3)  # the table also has places outside the buffer, which are clipped
ATOMIC_MASKS = Feature(0.35)
COUNTS = Feature(0.35)  # a table scatters a constant, as in a histogram
REPLICATED_VALUES = Feature(0.3)  # the value has fewer axes than the atomic
TINY_TILES = Feature(0.25)  # the tile has fewer elements than a block has threads
TINY_ELEMENTS = 16
ATOMIC_LOOPS = Feature(0.25)

# mixed

TILE_PARTS = 0.33  # the share of the cases that have a part with tiles, if the profile has them
BORROWED_OPERANDS = Feature(1, 0.7)  # a tile takes in what an earlier part has left

# Mutation

TILE_MUTATIONS = 0.5  # the share of the mutations of a case with tiles that go to a node of the tile language
SIZE_MUTATIONS = 0.25  # the share of those that change an extent
MAX_SIZE_FACTOR = 2
SLICE_SHIFTS = (1, -1, 2, 4, 8, -8, 16)
