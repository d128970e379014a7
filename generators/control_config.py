"""The ranges and probabilities of control flow. They are drawn from as those of `config.py` are.

While loops, jumps, calls and warp operations are drawn only for a profile that has them.
"""

from tilefuzz.generators.config import Feature
from tilefuzz.ir.expressions import BinaryOp
from tilefuzz.ir.statements import WarpFunction

# Restatements, which give a finished part another form and leave its meaning alone

RESTATED_TILES = Feature(0.45)  # only so many parts with tiles get any, since pipeliners match plain loops
WHILE_LOOPS = Feature(0.3, 0.6)  # an ordered loop counts for itself
# The counter moves at the end of the body or at its start. The end is told by the counter, a flag or a break.
WHILE_FORMS = {"late": 5, "early": 2, "flag": 2, "break": 2}
BARE_COUNTERS = Feature(1, 0.6)  # the body reads the counter, and no binding of it
JOINED_BREAKS = Feature(1, 0.8)  # a break at the top of the body becomes a part of the condition
UNEQUAL_ENDS = Feature(0.3)  # `!=` for `<`
CHANGED_BOUNDS = Feature(0.1, 0.6)  # a loop's body overwrites the variable that a bound was read from
CHANGED_PARTS = {"stop": 6, "start": 1, "step": 1}
PERSISTENT = Feature(0.3, 0.7)  # fewer blocks or threads take the iterations in turn
PERSISTENT_THREADS = (4, 2, 3, 8, 32, 64)  # a grid gets up to one block more than it has iterations
HOISTED_BUFFERS = Feature(0.7)  # a persistent block declares its buffers once
CALLS = Feature(0.2, 0.45)  # a run of statements is a function
REPEATED_CALLS = Feature(0.2, 0.7)  # a short loop is one call for each trip
MAX_REPEATED_CALLS = 3

# Jumps

JUMPS = Feature(0.35, 0.3)  # before a statement, or after the last
ARM_JUMPS = Feature(0.6, 0.3)  # an arm of a branch ends in one
BREAKS = 0.6  # their share where `continue` is possible too
STORES_BEFORE_JUMPS = Feature(0.4, 0.6)
TILE_JUMPS = Feature(0.25, 0.7)  # odd: in a loop over tiles
TILE_JUMP_COUNTS = (1, 1, 1, 2)
BLOCK_JUMPS = Feature(0.08)  # odd: a block ends early
CARRIED_CONDITIONS = Feature(0.4, 0.7)  # a jump depends on a value that the loop carries

# Mutable scalars

VARIABLES = Feature(0.15, 0.25)
VARIABLE_USES = {"index": 3, "accumulator": 2}
VARIABLE_EXTENTS = (4, 2, 3, 5, 8, 16)  # an index has so many values
CHANGES = Feature(1, 0.3)  # before a statement, beyond the one change that each index has
CHANGE_FORMS = {"step": 4, "variable": 2, "integer": 2}
STEPPING_LOOPS = Feature(0.35, 0.6)  # an inner loop is a `while` whose trips depend on data
STEPPING_FORMS = {"up": 5, "down": 2, "halve": 2, "lowest-bit": 1}
MAX_STRIDE = 3
SECOND_CONDITIONS = Feature(0.6, 0.7)  # it also ends when a guard fails

# Threads that pass data through shared memory

REVISIONS = Feature(0.35, 0.7)  # a phase updates the last one's result in place
GUARDED_REVISIONS = Feature(0.7)
GUARDED_PHASES = Feature(0.25, 0.7)  # all later phases are under a guard on which the threads agree
SPANNING_BINDINGS = Feature(0.35, 0.7)  # a later phase uses a value from before a barrier
PHASE_JUMPS = Feature(0.4, 0.6)  # between two phases of a round

# Warp operations

WARPS = Feature(0.15)  # a kernel is about them
WARPS_IN_PHASES = Feature(0.15)
WARP_THREADS = (32, 32, 64, 64, 96, 128)
WARP_STEP_COUNTS = (1, 1, 2, 2, 3)
WARP_STEPS = {"single": 6, "ladder": 2, "guarded": 1}
WARP_OPS: dict[WarpFunction, int] = {"shuffle": 3, "shuffle_xor": 3, "shuffle_up": 3, "shuffle_down": 3}
WARP_OPS |= {"ballot": 2, "match_any": 1, "warp_any": 1, "warp_all": 1, "warp_sum": 3}
WARP_OPS |= {"warp_min": 1, "warp_max": 1, "warp_and": 1, "warp_or": 1}
NARROW_SHUFFLES = Feature(0.5, 0.7)  # within groups of less than a warp
VARYING_LANES = Feature(0.5, 0.6)  # each thread names another lane
DIVERGENCE = Feature(0.5, 0.6)  # statements, which may branch and loop, stand between two warp operations
LADDER_OPERATORS: tuple[BinaryOp, ...] = ("+", "+", "max", "min")
RARE_VOTES = 0.6  # the share of the votes in which few threads differ from the rest
RARE_VALUES = 64  # one of so many threads does
RARE_BITS = 6  # in a bitwise reduction, so many of those threads do
MATCHED_VALUES = 6
