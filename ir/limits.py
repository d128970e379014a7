"""How large a case may be. Anything beyond is refused at once, rather than left to run out of memory."""

TEXT_CHARACTERS = 2**21
STATEMENT_DEPTH = 80
# Of the whole syntax tree: statements, `elif` chains and expressions together.
TREE_DEPTH = 320
KERNEL_NODES = 1_000_000
# In the bodies of all calls together.
CALLED_NODES = 100_000
BUFFER_ELEMENTS = 2**20
TOTAL_ELEMENTS = 2**24
BUFFER_AXES = 32
TILE_ELEMENTS = 2**20
TILE_AXES = 8
STAGES = 16
RUNS = 64
# Each holds its own variables while it waits for the others.
THREADS_AT_A_BARRIER = 2**18
# Over all runs of a case.
LOOP_STEPS = 4_000_000
