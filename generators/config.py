"""The ranges and probabilities of the generators.

A tuple is drawn from evenly, so a repeated entry is more likely. A dict gives weights. In both, the
simplest entry comes first.
"""

from dataclasses import dataclass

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
from tilefuzz.ir.expressions import BinaryOp, CompareOp, Scope
from tilefuzz.ir.statements import LoopKind


@dataclass(frozen=True, eq=False)
class Feature:
    """A share of the `cases` turns the feature on. Those use it at a share of the `places` it could go.

    With most features off in any one case, rare ones meet and common bugs do not hide the rest.
    """

    cases: float
    places: float = 1.0


# The share of a family's cases that turn on each of the features it favours.
FAVOURED = 0.65

# A case with an operation that its profile excludes is drawn anew, up to so many times.
MAX_DRAWS = 1000
REDRAW_SEEDS = 2**32

# Sizes

RUNS = (3, 3, 3, 4)  # input sets per case
# 1, primes, powers of two and their neighbours; by the rank of the nest.
EXTENTS = {
    1: (4, 8, 8, 16, 16, 1, 2, 3, 5, 6, 7, 9, 10, 12, 13, 15, 17, 24, 31, 32, 33),
    2: (2, 4, 4, 8, 8, 1, 3, 3, 5, 6, 7, 9),
    3: (2, 2, 4, 1, 3, 3, 5),
}
RANKS = (1, 1, 1, 1, 2, 2, 2, 3)
TILE_RANKS = (1, 2)  # of cooperating threads, and of a table under wild indices
LARGE = Feature(0.06)  # a nest with more iterations than a CUDA block usually has threads
LARGE_EXTENTS = (64, 128, 128, 256, 512, 63, 65, 96, 127, 129, 200, 257)
LARGE_ROWS = (2, 4, 8, 16, 3)  # a large nest of rank 2 has this many rows, and as many elements in all
INNER_EXTENTS = (2, 4, 1, 3, 3, 5, 8)  # of a loop inside a nest
MAX_WORK = 160  # a statement that already runs this often gets no further loop around it
OTHER_EXTENTS = Feature(0.35, 0.6)  # a later nest has other extents than the one before
WIDE_INDICES = Feature(0.12)  # loop variables and run-time scalars are i64

# Types and data

DTYPE_WEIGHTS = {I32: 10, F32: 8, F16: 4, BF16: 2, I8: 2, U8: 2, I16: 2, I64: 3, E4M3: 1, E5M2: 1, BOOL: 1}
DTYPE_WEIGHTS |= {U16: 6, U32: 10, U64: 8, F64: 12, I4: 25, U4: 20, E2M1: 25}
# The types of a case, for a profile that has further ones: the basic ones, all but the packed ones, or all.
# So the weights above count only in the cases that have those types.
TYPE_SETS = {"basic": 11, "unpacked": 7, "packed": 2}
MIXED_TYPES = Feature(0.25, 0.5)  # a buffer or a calculation has another type than the case's main one
# Inputs are small, to leave room for exact arithmetic.
INPUT_RANGES = {
    BOOL: (0, 1),
    I8: (-20, 20),
    U8: (0, 40),
    I16: (-60, 60),
    I32: (-99, 99),
    I64: (-99, 99),
    F16: (-30, 30),
    BF16: (-15, 15),
    F32: (-99, 99),
    E4M3: (0, 8),
    E5M2: (0, 8),
    U16: (0, 120),
    U32: (0, 199),
    U64: (0, 199),
    F64: (-99, 99),
    I4: (-7, 7),
    U4: (0, 15),
    E2M1: (-4, 4),
}
DATA_SEEDS = 2**16  # a buffer's values grow from one choice, so that a case needs few

# Values

OPERATION_COUNTS = (0, 1, 1, 1, 2, 2, 3)  # per stored value
FLOAT_OPERATORS: tuple[BinaryOp, ...] = ("+", "+", "+", "-", "-", "*", "*", "min", "max")
INTEGER_OPERATORS: tuple[BinaryOp, ...] = (*FLOAT_OPERATORS, "^", "&", "|")
DIVISIONS: tuple[BinaryOp, ...] = ("//", "%", "//", "%", "truncdiv", "truncmod")
OPERANDS = {"constant": 4, "load": 5, "binding": 3, "variable": 1}
CONSTANTS = (1, 2, 3, 4, 5, 7, 8)  # exact in every type that is not packed
EXTREME_CONSTANTS = Feature(0.15, 0.5)  # an end of an integer type, as a sentinel or a mask
SELECTS = Feature(0.15, 0.3)
EAGER_SELECT = Feature(1, 0.4)  # `select(c, a, b)` for `a if c else b`
NEGATIONS = Feature(0.2, 0.2)
DATA_DIVISIONS = Feature(0.15, 0.3)  # division and remainder of loaded integers
SCALAR_OPERANDS = Feature(0.12, 0.4)  # a run-time scalar of the data's type stands for a constant
UPDATES = Feature(1, 0.55)  # a store to an element that has a value starts from that value
CONSTANT_STORES = Feature(0.4, 0.15)

# Indices

SHIFTS = Feature(0.35, 0.45)
REVERSALS = Feature(0.25, 0.4)
STRIDES = Feature(0.15, 0.4)
CONSTANT_INDICES = Feature(0.25, 0.4)  # also gives new buffers an axis that no loop runs along
CONSTANT_AXES = (1, 1, 2, 3)  # the extent of that axis
TRANSPOSES = Feature(0.3, 0.5)
BROADCASTS = Feature(0.2, 0.4)  # an input lacks one of the nest's axes
WINDOWS = Feature(0.2, 0.5)  # an index adds two variables, as a stencil's does
FLAT_BUFFERS = Feature(0.12, 0.7)  # two loops run along one axis
PADDING = Feature(0.25, 0.5)  # an axis is longer than what is accessed
MARGINS = (1, 2, 3, 4, 8)  # shifts and padding
LOOSE_AXES = 2  # only so many of a buffer's last axes get margins, which multiply its size
STENCILS = Feature(0.3, 0.8)  # a value has two elements of one buffer
NEIGHBOURS = (1, -1, 2, -2)
HALOS = (1, 2, 0)  # by so much a block is shorter than the one that feeds it
INDIRECT_INDICES = Feature(0.05, 0.3)
WILD_INDICES = Feature(0.05, 0.5)  # an index or a condition is any integer expression
RUNTIME_OFFSETS = Feature(0.1, 0.4)

# Integer expressions

INTEGER_DEPTHS = (1, 2, 2, 3, 3, 4)
INTEGER_FORMS = {"affine": 5, "division": 6, "binary": 3, "extremum": 2, "recombined": 1}
BASES = (2, 4, 4, 8, 3, 5, 6, 16)  # most constants of a case are multiples of one base, or next to one
MULTIPLES = (1, 1, 1, 2, 2, 3, 4)
UNRELATED_CONSTANTS = Feature(1, 0.3)
NEGATIVE_CONSTANTS = Feature(0.6, 0.3)
NEGATIVE_DIVISORS = Feature(0.2, 0.3)
VARIABLE_DIVISORS = Feature(0.25, 0.3)
ZERO_DIVISORS = Feature(0.15, 0.4)  # only a lazy select keeps the division from running
SIGNED_DIVIDENDS = Feature(0.5, 0.6)  # the two kinds of division differ only below zero
HUGE_DIVISOR_SHIFTS = (1, 2, 15)  # from the end of the type
BIT_OPERATIONS = Feature(0.3, 0.3)
MAX_SHIFT = 4
NEAR_OVERFLOW = Feature(0.15, 0.25)  # a constant takes a value to the end of its type
OVERFLOW_SLACK = (0, 1, 2)  # how far short of the end
EDGE_CUTS = Feature(0.4, 0.6)  # a comparison, `min` or `max` cuts off only the least or the greatest value
MIXED_WIDTHS = Feature(0.2, 0.25)
INTEGER_SELECTS = Feature(0.2, 0.2)
RUNTIME_SCALARS = Feature(0.25, 0.3)
LOADED_INTEGERS = Feature(0.2, 0.4)
SCALAR_RANGE = (-20, 20)
EQUAL_OPERANDS = Feature(0.3, 0.5)  # `x - x` and the like
REUSED_SCALARS = Feature(1, 0.6)
REPEATED_TERMS = Feature(0.6, 0.25)  # a subexpression comes back, which rewrite rules look for

# Guards

COMPARISONS: tuple[CompareOp, ...] = ("<", ">=", "<=", ">", "==", "!=")
BOUND_FORMS = {"upper": 8, "lower": 7, "both": 3, "equal": 1}
RESPELLED_BOUNDS = Feature(0.5, 0.5)  # `v <= 3` or `4 > v` for `v < 4`
RUNTIME_BOUNDS = Feature(0.25, 0.5)
INDEX_CONDITIONS = Feature(0.35, 0.45)  # parity, `!=`, and relations between two variables
MAX_PERIOD = 4  # the largest divisor in such a condition
DATA_CONDITIONS = Feature(0.12, 0.5)
SELF_CONDITIONS = Feature(1, 0.65)  # a condition on data reads what its body may write
FLAGS = Feature(1, 0.2)  # a condition on data reads a bool buffer or scalar
COMPOUND_CONDITIONS = Feature(0.3, 0.35)
CONNECTIVES = ("and", "and", "or", "or", "not", "compare")
CONSTANT_CONDITIONS = Feature(0.1, 0.3)  # as specialising a kernel leaves them
LOOK_ALIKES = Feature(0.1, 0.5)  # a guard repeats an earlier one, or nearly
REDUNDANT_GUARDS = Feature(0.3, 0.5)  # a look-alike is nested in its model, which has decided it
ELSE = Feature(0.7, 0.45)

# Statements and nests

BODY_LENGTHS = (1, 1, 1, 2, 2, 3)
MAX_STORES = 6  # once a kernel has this many, what remains of it takes the shortest form
MAX_DEPTH = 3  # of guards and loops inside a nest
GUARDS = Feature(0.6, 0.45)
BINDINGS = Feature(0.2, 0.35)
INNER_LOOPS = Feature(0.2, 0.3)
SCRATCH = Feature(0.12, 0.3)  # a local array inside a nest
LOOP_STARTS = Feature(0.15, 0.5)
LOOP_STEPS = Feature(0.15, 0.5)
STEPS = (2, -1, 3, -2, 4)
VARIABLE_TRIPS = Feature(0.15, 0.5)  # a loop ends at a scalar, a loaded value or an outer variable
CHANGED_BOUNDS = Feature(0.4)  # outside every independent loop, a loop's body overwrites its loaded end
CALCULATED_BOUNDS = Feature(0.12, 0.5)  # a loop's bounds are calculations on constants
IN_PLACE = Feature(0.25, 0.7)  # an output starts with data that the kernel reads
REWRITES = Feature(0.25, 0.5)  # a nest writes a buffer that an earlier one read or wrote
SECOND_INPUTS = Feature(1, 0.35)
SECOND_OUTPUTS = Feature(0.3, 0.6)
SCALAR_STATEMENTS = Feature(0.12, 0.6)  # statements outside every loop
STAGE_COUNTS = (1, 1, 1, 2, 2, 3)
ORDERED_KINDS: tuple[LoopKind, ...] = ("range", "range", "unrolled")
MAX_UNROLLED = 8
OUTER_KINDS: dict[LoopKind, int] = {"range": 3, "parallel": 5, "threads": 2, "grid": 2}
INNER_KINDS: dict[LoopKind, int] = {"range": 3, "parallel": 5, "vectorized": 4, "unrolled": 1, "threads": 2}
RESULT_SCOPES: dict[Scope, int] = {"global": 4, "shared": 3, "param": 2}
GRIDS_IN_CHAINS = Feature(0.06)
ROWS = Feature(0.25, 0.7)  # each lane owns a row of an output, for inner loops to work on
INTEGER_BINDINGS = Feature(1, 0.3)  # a binding is an index, not data
MAX_INDEX_BINDING = 100  # one of larger magnitude serves as an operand only
INDEPENDENT_INNER_LOOPS = Feature(1, 0.35)

RECURRENCES = Feature(0.2)  # an ordered nest updates each element from a neighbour in the same buffer
MAX_DISTANCE = 2  # to that neighbour, along each axis

# Threads that pass data through shared memory

COOPERATION = Feature(0.3)
PHASE_COUNTS = (2, 2, 2, 3)
GRIDS = Feature(0.4)
ROUNDS = Feature(0.35)  # the phases repeat in a loop, and so reuse their buffers
OUTER_EXTENTS = (2, 3, 2, 1)  # of grids and rounds
EXPLICIT_BARRIERS = Feature(0.4)
PARALLEL_PHASES = Feature(0.5)  # `parallel` loops for `threads`
STAGED_COPIES = Feature(0.5, 0.7)  # a phase is a plain element-wise copy
FRAGMENTS = Feature(0.5, 0.7)  # `parallel` phases keep their elements in a local buffer
RESHAPED_PHASES = Feature(0.5)
SHUFFLES = Feature(0.85, 0.8)  # a thread reads what another wrote

# nested-predicates

BLOCK_STAGE_COUNTS = (1, 1, 2, 2, 2, 3)
MAX_BLOCK_DEPTH = 4
CHILD_COUNTS = (1, 1, 2, 2, 2, 3)
PLAIN_BLOCKS = Feature(0.9, 0.65)  # in a chain, a block is one store and so can be inlined
OUTER_PREDICATES = Feature(0.7, 0.5)
CHILD_PREDICATES = Feature(1, 0.9)
DIRECT_ACCESSES = Feature(0.5, 0.6)  # a block with children has a store of its own
CHILD_PRODUCERS = Feature(0.35)  # a child makes the block's result, and its siblings only read that
LATE_ACCESSES = Feature(0.3, 0.5)  # it has one after its children
BLOCK_RESULT_SCOPES: dict[Scope, int] = {"global": 12, "local": 2, "shared": 1, "param": 2}
GRANDCHILDREN = Feature(0.6, 0.45)
CHILD_LOOPS = Feature(0.25, 0.6)
REBINDINGS = Feature(0.3, 0.5)  # a child has variables of its own, bound to its parent's
TILED_BINDINGS = Feature(0.15, 0.5)  # two loops make one block variable
TILE_EXTENTS = (2, 4, 3)  # of the inner one
REVERSED_BINDINGS = Feature(0.06, 0.5)
IFS_IN_BLOCKS = Feature(0.12, 0.4)

# Schedules

STEP_COUNTS = (0, 1, 2, 3, 3, 4, 4, 4, 5, 5, 5, 6, 6, 7, 8)
BLOCKLESS_SCHEDULES = Feature(0.3)  # the loops of a kernel with no blocks get steps too
BLOCKLESS_STEP_COUNTS = (1, 1, 2, 3)
BLOCKLESS_STEP_WEIGHTS = {"split": 3, "fuse": 2, "reorder": 4, "vectorize": 3, "unroll": 1, "bind": 3}
# Among the steps that have somewhere to go. Those that seldom have weigh more.
STEP_WEIGHTS = {
    "split": 4,
    "cache_read": 6,
    "cache_write": 4,
    "fuse": 4,
    "reorder": 4,
    "vectorize": 2,
    "unroll": 2,
    "bind": 2,
    "compute_at": 9,
    "reverse_compute_at": 9,
    "compute_inline": 4,
    "reverse_compute_inline": 14,
}
DOUBTFUL_STEPS = Feature(0.4, 0.25)  # a step takes any arguments, since accepting an illegal one is a bug
MOVED_OUTPUTS = Feature(0.5)  # steps take a parameter that a later block reads for a temporary
SPLIT_FACTORS = (2, 2, 4, 4, 3, 3, 1, 5, 8, 16)
CACHE_SCOPES: dict[Scope, int] = {"local": 3, "shared": 2, "global": 2}
ROOT_CACHES = Feature(0.3, 0.4)
INNER_CACHES = Feature(0.5, 0.5)  # the block of a cache step may be a nested one

# guarded-casts

VECTOR_WIDTHS = (4, 4, 8, 8, 8, 16, 16, 16, 2, 32, 3, 6, 7, 12, 17)
CAST_ROWS = (1, 1, 1, 2, 3, 4, 5, 8)
CAST_OUTER_KINDS: dict[LoopKind, int] = {"range": 3, "parallel": 2, "threads": 4, "grid": 1}
CAST_KINDS: dict[LoopKind, int] = {"vectorized": 12, "parallel": 3, "unrolled": 1, "range": 3}
CAST_ROUTES = {"direct": 5, "from-local": 2, "to-local": 2, "local-to-local": 1}
SHARED_STAGING = Feature(0.2)  # the staging buffer is shared for local
MAX_CASTS = 4
GUARD_DEPTHS = (0, 1, 1, 1, 2, 2, 2, 2, 3)
TAILS = Feature(0.3)  # the rows are tiles of one flat buffer, and the last is partial
COLLISIONS = Feature(0.6)  # in an ordered loop, several lanes store to an element, and the last one wins
COLLISION_PERIODS = (2, 3, 4)
SEVERAL_STORES = Feature(0.35, 0.5)
CAST_ARITHMETIC = Feature(0.3)  # small values and calculation, for ties and special values
ROUNDED_RESULTS = Feature(0.4)  # the cast of such a calculation may round
CAST_FILLS = Feature(0.25, 0.4)  # a constant is stored or selected
CAST_CHAINS = Feature(0.3, 0.7)  # the value passes through another type, in which it may wrap or be cut
ROUND_TRIPS = Feature(1, 0.4)  # such a chain ends in the type that it began with

# wraparound

MODULI = {1: (4, 8, 16, 3, 5, 7, 10, 12, 13, 32, 1, 48), 2: (4, 8, 2, 3, 5, 6, 7, 10, 1)}  # by rank
WRAP_RANKS = (1, 2, 2)
WRAP_USES = {"load": 5, "store": 3, "both": 1, "reduce": 2}
WRAPPED_AXES = {"one": 7, "all": 1, "none": 2}  # the others are plainly strided
WRAP_KINDS: dict[LoopKind, int] = {"parallel": 7, "range": 3, "vectorized": 1}
UNIT_STRIDES = Feature(1, 0.3)
RUNTIME_STRIDES = Feature(0.8, 0.8)
RUNTIME_STARTS = Feature(0.8, 0.75)
RUNTIME_MODULI = Feature(0.4, 0.8)
STRIDE_FORMS = {"small": 3, "one": 2, "zero": 2, "negative": 2, "large": 2}
PLAIN_STRIDES = (1, 2, 1, 3, -1, 0, -2)  # of an axis that does not wrap
TRUNCATED_WRAPS = Feature(0.15)  # `truncmod` for `%`
ALIGNED_WRAPS = Feature(0.25)  # starts and moduli are multiples of ALIGNMENT, which launchers specialise on
ALIGNMENT = 16
ALIGNED_EXTENTS = (16, 32, 64, 128, 256, 512, 512)  # long, so that each thread gets several lanes
ALIGNED_MODULI = (1, 2, 3, 3, 4, 5)  # in units of ALIGNMENT
POINTER_ARITHMETIC = Feature(0.5)  # a tile lies in a flat buffer, with a pitch for each axis
ELEMENT_STEPS = (1, 1, 2)
ROW_GAPS = (0, 1, 2)
RUNTIME_PITCHES = Feature(0.5, 0.7)
MASKED_AXES = {"none": 2, "one": 5, "all": 2}
MASK_FORMS = {"upper": 6, "lower": 1, "both": 2}
RUNTIME_MASKS = Feature(1, 0.6)
FILLS = Feature(1, 0.45)  # `x if mask else fill` for a guard
NAMED_MASKS = Feature(0.12, 0.7)  # a mask is a binding, which may also hold a loaded flag
NESTED_MASKS = Feature(1, 0.3)  # one `if` for each axis
FLAT_WRAPS = Feature(0.07)  # one remainder wraps the sum of both axes
GATHERS = Feature(0.12, 0.6)  # an axis goes through a table of indices
WRAP_ARITHMETIC = Feature(0.25)
WRAP_TILES = Feature(0.15)  # an outer loop moves the tile along

# copy-layouts

ATOM_BYTES = (1, 2, 4, 8, 16)
MODE_EXTENTS = (2, 2, 2, 1, 1, 3, 4)
MODE_RANKS = (2, 2, 2, 2, 2, 3, 3, 1)
HIERARCHY = Feature(0.9, 0.5)  # a mode has modes inside it
MAX_HIERARCHY = 3
REST_COUNTS = (1, 1, 2, 2, 0)
MAX_ATOMS = 12  # per thread
MAX_COPIED = 320  # elements, over all threads
THREAD_EXTENTS = (4, 2, 1, 3, 5, 8, 16, 32, 33)
THREAD_LAYOUTS = Feature(0.4)  # the thread index is two coordinates
COPY_KINDS: dict[LoopKind, int] = {"threads": 8, "parallel": 1, "range": 1}
COPY_TILES = Feature(0.2)
COPY_ROUTES = {"direct": 3, "local": 5, "shared": 2}
PERMUTED_MODES = Feature(0.8, 0.8)
PADDED_MODES = Feature(0.3, 0.3)
NEGATIVE_MODES = Feature(0.12, 0.3)
BROADCAST_MODES = Feature(0.15, 0.3)  # a source or a predicate has stride 0
PREDICATES = {"none": 2, "reduced": 5, "full": 3}
PREDICATE_SOURCES = {"bounds": 3, "mask": 2}  # computed for a partial tile, or a parameter
SAME_LAYOUT = Feature(0.5)  # for source and destination
CLEARED_REGISTERS = Feature(0.35)  # the staging buffer is filled first, and written back whole
SPECIAL_COPIES = Feature(0.2)  # the data are NaN, infinities, subnormals and extremes
REGISTER_ARITHMETIC = Feature(0.2)
TILED_COPIES = Feature(0.35)  # `tiled_copy` statements, which leave the partition to the compiler
TILED_RANKS = (2, 2, 2, 2, 2, 1, 3, 3)
MAX_TILED_ATOMS = 6  # per thread and tile
MAX_TILED_THREADS = 36
MAX_TILED_ELEMENTS = 640  # over all tiles
TILE_COUNTS = (1, 1, 2, 2, 3)  # along one axis
PARTIAL_TILES = Feature(0.7, 0.7)
TILED_BOUNDS = Feature(0.4)
TILED_STAGING = Feature(0.2)  # through shared memory, with another tiling on the way in
IDLE_THREADS = Feature(0.6)

# index-arithmetic

INTEGER_DATA = Feature(0.7)  # the main type is that of the indices, so a result can be stored whole
INTEGER_USES = {"value": 4, "index": 4, "guard": 2, "scatter": 1}

# reductions

REDUCE_EXTENTS = (4, 2, 8, 1, 3, 5, 7, 9, 16)
REDUCE_RANKS = (1, 1, 1, 2)
KEPT_RANKS = (1, 1, 1, 2, 0)
REDUCERS: tuple[BinaryOp, ...] = ("+", "+", "+", "+", "max", "min")
BIT_REDUCERS: tuple[BinaryOp, ...] = ("|", "^", "&")
BLOCK_REDUCTIONS = Feature(0.6)
REDUCE_LOOPS_OUTSIDE = Feature(0.35)  # reduce loops need not be the innermost
MISSING_INITS = Feature(0.2)  # the output's own values start the reduction
MASKED_REDUCTIONS = Feature(0.35, 0.8)
REDUCE_PREDICATES = Feature(0.15)  # a block ends its reduction early
PRODUCERS = Feature(0.35)  # an element-wise nest feeds the reduction
CONSUMERS = Feature(0.4)
ACCUMULATORS = {"local": 5, "output": 3, "scan": 2, "argmax": 1, "tree": 2}
TREE_WIDTHS = (4, 8, 16, 2, 32, 64)

# mixed

LEADING_RESULTS = Feature(0.5)  # a first nest leaves a result for the parts to read

PART_COUNTS = (2, 2, 2, 3)

# Mutation

MUTATIONS = {"expression": 8, "statement": 8, "schedule": 3, "scalar": 1, "scope": 1}
MUTATIONS |= {"control": 4, "function": 2, "type": 2}
TYPE_MUTATIONS = {"all": 2, "buffer": 2, "number": 1}  # what gets the other type
MUTATION_COUNTS = (1, 2, 2, 3, 4)  # from a case to its mutant
