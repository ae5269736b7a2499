"""The compiler's thresholds and cost estimates. The back ends' are in `_backends/tuning.py`.

Each group names the benchmarks that it bears on, which are the ones to time after a change. Their
figures in docs/performance.md are for these values, on two cores of an AMD EPYC. A value is an
estimate unless its comment says what it was compared with. "Order" marks those that decide the
order of additions, and so the rounding.
"""

# When to build, in microseconds: `compare_loops.py` and `sizes.py`.
CALL_SAVING, BYTE_SAVING = 1.5, 1e-4  # by built code, for each call and each byte of its result
PYTHON_PER_CALL = 3  # a replay saves each call's Python too, which takes as long as so many kernels
BUILD_COST, BUILD_COST_PER_CALL = 200_000, 200
FLUSH_COST, QUEUED_CALL_COST = 12.0, 1.0  # what queueing adds to eager execution
SHARE_FOR_BUILDS = 0.1  # of the time spent on eager kernels
TRUSTED_BUILDS, TRUSTED_PER_SIGNATURE = 12, 3  # that are made before any has paid for itself
RECENT_RUNS, MAX_RIVALS = 48, 8  # a graph is not trusted if so many others ran among the last
RUNS_BEFORE_BUILD = 3  # of a segment, or of a recording where each size needs its own
PATIENT_RUNS, PATIENT_LOSS = 12, 20_000  # by default, either comes before a segment's build
RUNS_TO_PAY = 4000  # a segment that is no training step is trusted only if it pays this soon
RUNS_TO_PAY_IN_TRAINING = 25_000  # or this soon, if it runs between such steps
KEPT_GPU_BYTES = 2**26  # of the arenas of executables that are not the latest

# When `compile` stops recording: `compare_loops.py`.
MAX_REFUSALS = 3  # first calls often create state or print, and are not held against a function
MAX_MISSES = 12  # calls in a row that were recorded and not followed by any replay
MISSES_BEFORE_NARROWING = 5  # after which lines that ran only in earlier calls are forgotten
RECORDING_WASTE, FAILED_REPLAY_WASTE, MAX_WASTE = 4, 1, 96  # in what one replay gains
FIRST_RECORDING_PAUSE = 16  # calls; it doubles each time
MAX_CELLS = 200_000  # places in Python state that one guard compares
MAX_GUARDED_ARRAY_BYTES = 2**20  # a NumPy array is compared byte by byte before each replay

# Guessing symbolic sizes: `sizes.py`.
MAX_EXAMPLES = 6  # lists of sizes that are remembered
MAX_KNOWN_SIZES = 24  # expressions that later ones may be made from
MAX_SIZE_SHIFT = 8  # between two sizes that only two examples relate
# Loops are laid out for the hints, so a size so many times beyond its own, unless it is small, gets
# code of its own.
MAX_SIZE_GROWTH, SMALL_SIZE = 32, 1024
MAX_SYMBOLIC_FAILURES = 3  # recordings, after which no more are tried

# Deferred execution: the deferred columns of `compare.py` and `compare_loops.py`; `libraries.py`.
# A program starts eagerly, for so many calls or ends of steps. A large result counts as several.
WARMUP_CALLS, WARMUP_STEPS, WARMUP_BYTES_PER_CALL = 4096, 4, 2**15
SEGMENT_CALLS = 2**13  # after which a segment ends as soon as it seems to begin again
MAX_BUILT_SEGMENTS, MAX_SEEN_SEGMENTS = 32, 256
MAX_EAGER_INTEGERS = 2**18  # elements up to which integer work runs at once, so indices are known
MAX_EARLY_MASK = 2**14  # likewise for a comparison
MAX_JOINED = 3  # tensors; a small `cat` of more runs at once too
# After so many flushes that together gained nothing, kernels run at once for a number of reads.
TRIAL_FLUSHES, FIRST_QUEUE_PAUSE, LONGEST_QUEUE_PAUSE = 128, 256, 16384
CALLS_PER_FLUSH = 256  # a longer segment counts as several, since it loses as much
MAX_ORPHANED_BYTES = 2**26  # of inputs that only the segment keeps alive, tiny ones apart
# Objects that start a collection while calls are queued, and bytes of tensors that also do.
COLLECTION_THRESHOLD, UNCOLLECTED_BYTES = 100_003, 2**25
FULL_COLLECTION_THRESHOLD = 100  # collections of the middle generation; ten times as many as usual
TINY_INPUT = 2**12
SMALL_SNAPSHOT, LARGEST_SNAPSHOT = 2**16, 2**22  # external bytes copied, if few or all are read
# Computing only the value that is read, in microseconds: `hyperelastic` and `eikonal` in
# `derivative_loops.py`. A flush costs so much for each byte that it must write and read again.
PEEK_COST, HELD_BYTE_COST, FUSED_BYTE_COST, MULTIPLICATION_COST = 200, 2e-4, 2e-5, 1.7e-5
MAX_PEEKS, FLUSHES_IN_A_STEP = 4, 8
MAX_UNFREED_BYTES = 2**22  # an unbuilt segment that makes less frees nothing before its end
MAX_TAPE_FORMS, MAX_PASSES_PER_FORM = 64, 4  # of the backward passes that are remembered
MIN_REPEATED = 8  # nodes, below which the engine is quicker for `grad`
MIN_STAGE = 12  # likewise for the nodes between two hooks or custom functions
PASS_ATTEMPTS = 6  # to record a form's pass, after which that is tried ever more seldom
MIN_SHARING_ELEMENTS = 2**10  # of calls that may share a number; a loss's weights must stay free
MAX_LITERAL = 64  # the largest whole number that is a constant of the graph, here and in regrouping

# Replaying modules: `compare_jobs.py`, and the deferred column of `compare_loops.py`.
MIN_MODULE_CALLS, MAX_MODULE_RESULT = 12, 2**21  # and the bytes of their results, on average
MODULE_CREDIT, MODULE_RECORDING_COST = 60_000, 20  # calls at first, and for each that is recorded
PROMPT_RECORDINGS = 4  # in a row, after which each waits for twice as many misses as the last
MAX_EARLY_BYTES = 2**17  # of an early call's result, or a batch's `cat`, to be computed at once
MIN_QUEUED_EARLY = 24  # calls before a flush, from which they are queued together
MAX_TABLE_ROWS = 32  # sets of sizes for which the integers that follow from them are kept
MAX_MODULE_SYMBOLS = 6  # from the arguments; more are a batch's bookkeeping
MAX_CELLS_PER_CALL = 200  # in its guard, beyond which its Python is faster
MISSES_TO_RECORD, MISS_PER_REPLAY = 3, 0.125  # recent ones, and how many a replay forgives
MAX_MODULE_MISSES, MAX_MODULE_VARIANTS = 24, 6  # besides one miss for every two replays

# Eager kernels: `calls.py`.
ELEMENT_SAVING = 5e-4  # microseconds, over NumPy
MAX_LITERAL_SIZE = 16  # a larger size is a symbol
MAX_EAGER_PATTERNS, MAX_EAGER_VARIANTS = 4096, 4  # and for each, the kernels that guards tell apart

# Folding small eager calls: `calls.py`. A node counts as a call, and so do its rules'.
MIN_FOLDED_CALLS, MAX_FOLDED_ELEMENTS = 3, 2**15

# Regrouping: `burgers_pinn`, `plate_pinn`, `hessian` and `per_sample_grads` in `compare.py`. Order.
POINTWISE_COST = 2  # of an element, in multiplications of a product; 4 lost `burgers_residual`
REGROUP_MIN_WORK, REGROUP_MAX_LEFT = 2**20, 0.93  # to try it, and the share left to keep it
# In a long program of small operations, the passes would take longer than they could ever save.
FEW_NODES, MIN_WORK_PER_NODE = 2000, 2**14
REGROUP_MIN_ROWS = 16  # of a product that is seen as a polynomial
MAX_TERMS, MAX_DEGREE, MAX_COEFFICIENT = 256, 16, 2**20  # of one polynomial
TERMS_PER_NODE, SPARE_TERMS = 8, 2**15  # in all
MAX_COLUMNS = 128  # of a tensor that is seen as a sum of its columns
MERGE_ROUNDS = 128  # a round merges one layer
OUTER_MIN_ELEMENTS, OUTER_MIN_GROWTH = 2**12, 4  # of an outer product, and over its largest factor
OUTER_MAX_FACTORS = 6
STORED_ELEMENT_COST = 24  # multiplications of small Gram matrices that are worth not storing one
MAX_CANCELLATION = 256  # by which the terms of a norm from Gram matrices may exceed it
REGROUP_ENOUGH_LEFT = 0.7  # a share beyond which proportional passes are looked for too
MAX_FINGERPRINTED, MAX_FACTORS = 2**20, 32  # elements of a weight, and factors between passes
REGROUP_RETRIES = 8  # after which regrouped code that mostly fails its checks is tried more seldom

# Tiling: `burgers_pinn`, `force_matching` and `gradient_penalty` in `compare.py`, and `scaling.py`.
# In a prototype of `burgers_pinn` on two Zen 3 cores, tiles of 32 to 96 rows were within 10% of one
# another, and tiles of 16 cost 13%.
TILE_MIN_ROWS, MAX_LANES = 16, 64  # order
# A lone product: its rows, those for which its weight is transposed first, and its other sides.
MIN_LONE_ROWS, MIN_TRANSPOSING_ROWS, MIN_LONE_WIDTH = 12, 512, 32
MAX_WEIGHT_BYTES = 2**20  # each tile streams the whole weight, so it must stay in the cache
MAX_FEATURES = 4096  # elements in one row
MIN_SAMPLES, MAX_SAMPLE_FEATURES = 64, 2048  # of a region whose rows hold matrices
WIDE_TILE_BYTES = 2**16  # beyond which such a region has fewer lanes
MAX_TILED_OUTER_PRODUCT = 256  # columns of one that may start a region
MAX_SPREAD = 4160  # elements of a row sum that each take a whole vector until the end
MIN_CHUNKS, MAX_CHUNKS, TILES_PER_CHUNK = 16, 256, 8  # that threads share out; order
# How far the draws and gathers of an unrolled loop may run ahead of their use: in bytes, or in
# multiples of the largest.
AHEAD_BYTES, AHEAD_VALUES = 2**21, 8
STAGE_SWEEPS, STAGE_REACH = 3, 4  # passes over the nodes, and stages tried from each end
# What it costs to write a value, and to compute it by arithmetic or a function. Reading it costs 1.
WRITE_COST, OPERATION_COST, FUNCTION_COST = 2, 0.2, 1.0
MAX_REMATERIALIZED = 8  # nodes, for one value

# Tiles of samples: `convnet` in `scaling.py`. The bytes are those of the largest activation. Order.
SAMPLE_TILE_BYTES, MIN_TILE_SAMPLES = 2**22, 4
MIN_SAMPLE_TILES, MAX_SAMPLE_TILES, MAX_TILED_NODES = 3, 32, 2**13

# Fusion, parallel tasks and memory: `small_mlp`, `transformer` and `maml` in `compare.py`.
MAX_TINY_PRODUCT, MIN_TINY_BATCH = 128, 16  # multiplications in each of a stack that is one loop
MAX_FUSED = 32  # nodes, beyond which a loop spills registers and is slow to build
MAX_FUSED_IN_SCATTER = 6  # nodes, beyond which threads gain more than a pass over memory costs
MIN_FUSED_ROW = 16  # elements of a reduction's inner loop, for a map with longer loops to join it
SUM_PARTS, MIN_SPLIT_SUM = 16, 2**16  # of a reduction with few results, and its elements; order
# Blocks of rows: the norms and softmax in `calls.py`, and `unet` in `compare_loops.py`. Order.
MIN_BLOCKED, MIN_BLOCKS = 2**16, 8  # elements of a loop, and blocks for threads to share
BLOCK_ELEMENTS, MAX_BLOCK_ELEMENTS = 2**14, 2**16  # of a value in one, wanted and at most
PRODUCT_BLOCK_ROWS = 16, 48  # the fewest and the most in one that has a product
MIN_PART_TERMS = 8  # in each block's part of a sum over rows
TASK_MAX_STEP, TASK_MIN_WORK = 2**18, 2**18  # operations, in one step and in all tasks together
TASK_MAX_HELD, TASK_MIN_REUSE = 2**19, 4  # elements, unless there are so many operations for each
TASK_ROUNDS = 4  # sets of tasks in one program
MAX_HEAPS = 8  # symbolic units of size that each get a heap
