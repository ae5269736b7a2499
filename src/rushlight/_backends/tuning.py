"""The back ends' thresholds and block sizes. The library kernels' C gets those that it names.

A value is an estimate unless its comment says what it was measured on. The CPU's figures in
docs/performance.md are for these values, on two cores of an AMD EPYC, but no comparison with other
values is on record. Those marked "order" decide the order of additions, and so the rounding.
"""

# NumPy kernels. All are estimates.
SHORT_SUM = 256  # float32 terms that may be added one after another, in generated code too; order
MIN_BLOCKED_SUM = 2048  # elements below which `np.add.reduce` is done before others start; order
MAX_EINSUM_ROW = 4 * SHORT_SUM  # terms that `einsum` adds as one row, in several lanes; order
MIN_BLAS_SUM_ROW = 16  # elements of the last dimension, below which a large sum is generated
MAX_BLAS_SUM_WIDTH = 1024  # columns summed by a product; with more, OpenBLAS wakes its threads
MIN_WIDE_PRODUCT = 4096  # float32 elements from which a product is first tried in float64
MIN_BRANCHLESS = 1024  # elements from which `where` works on bits, and `clamp` uses `clip`
MIN_FILLED_SCALAR = 8192  # elements from which the scalar of a maximum is made a whole array
# A broadcast operand is repeated into the result if NumPy's inner loop would be this short, and
# the result has this many elements, but still fits the cache for a second pass.
REPEAT_MAX_LOOP, REPEAT_MIN_ELEMENTS, REPEAT_MAX_BYTES = 512, 8192, 2**21
LOOKUP_BLOCK = 2**14  # elements of an error function whose temporaries all stay in the cache
INDEX_BLOCK = 2**15  # flat indices that are made at a time, so that they stay in the cache
MAX_CACHED_INDICES = 1024  # flat indices that are worth keeping for the next call
# Elements of a matrix for which OpenBLAS gets one thread. It takes one by itself below this range.
# On two Zen 4 cores, `cholesky` of 128 x 128 with its backward took 0.6 ms so, and else 7.8.
SERIAL_BLAS = range(2**10, 2**19 + 1)
MIN_OWN_PRECISION = 32  # rows from which a matrix is factorised by SciPy, and not in double
MAX_SMALL_MATRIX, MIN_SMALL_STACK = 4, 128  # matrices that go by a formula for each element
MIN_SCIPY_FFT, MIN_THREADED_FFT = 2**12, 2**17  # elements
MAX_MATRIX_FFT = 64  # points, up to which generated code multiplies by the Fourier matrix
MIN_THREADED_ELEMENTS = 2**14  # of a special function or a search, that are worth starting a thread
SLOW_FUNCTION_WORK = 4  # the additions that a function counts as if NumPy has no vectors for it
MIN_PACKED_SORT = 2048  # elements from which keys are sorted with their positions in one word
MAX_BATCHED_LU = 8  # the size of matrix up to which a long stack is factorised without LAPACK
NORMAL_BLOCK = 2**15  # normal draws that are transformed at a time, likewise
MIN_GENERATED_SAMPLES, SAMPLE_WORK = 1024, 1024  # of a rejection sampler, and what each counts as

# Folding small eager calls of one operator. All are estimates.
CALLS_BEFORE_FOLDING, MAX_FOLDS, LONGEST_FOLDING_PAUSE = 24, 64, 4096

# Host memory. All are estimates.
HEAP_RESERVE, HEAP_SHARE = 2**29, 16  # freed bytes that glibc keeps, up to 1 / share of all memory
HEAP_MIN_MAPPED = 2**16  # bytes from which an array that does not fit the reserve is mapped
THREAD_RESERVE = 2**22  # bytes; without any, the threads of an FFT took five times as long
HEAP_REFILLS = 4  # times that the reserve's size may be faulted in again before the heap grows
HEAP_REVIEW_SECONDS = 0.1  # between two looks at whether the heap should grow or be trimmed
SLAB_MIN_BYTES, SLAB_MAX_BYTES, SLAB_PIECES = 2**6, 2**14, 2**8  # shared storages in one mapping
ARENA_HEADROOM = 1.25  # by which an arena grows beyond the need, so that it seldom has to
LARGE_ARENA, SMALL_RUNS = 2**25, 64  # it is freed after so many runs in a row use under a quarter
MAX_KEPT_SCRATCH = 2**22  # bytes for each thread that an eager call keeps for the next

# The thread pool. Waking a worker takes as long as a small product, so an idle one spins, then
# offers its core to others, and at last sleeps. All but the first are estimates.
SPINS_BEFORE_YIELD = 2000  # as in a prototype of the pool that was timed on two Zen 3 cores
NANOSECONDS_BEFORE_SLEEP = 1_500_000  # to outlast the gaps between the products of eager code
NANOSECONDS_BETWEEN_MOVES = 20_000_000  # of a worker that finds itself on the caller's CPU
WORK_PER_TASK, MAX_TASKS = 60_000, 256  # operations worth a task, and tasks in one launch
TASKS_PER_THREAD = 4  # that the blocks of a product or a convolution should give
TASK_ALIGNMENT = 32  # iterations, so that threads do not share cache lines
COSTLY_FUNCTION_WORK = 10  # the operations that one function such as `exp` counts as

# Generated C. All but the first are estimates.
TILE_ACCUMULATORS = 12  # vectors in 16 registers, as in a prototype timed on a Zen 3 with AVX2
TILES_PER_FLUSH = 32  # for which sums stay in their lanes, before they join their chunk's; order
# Of the arrays that a region goes through, and before one of its kernels. Timed on a Zen 5.
MIN_PREFETCHED_BYTES, MAX_PREFETCHED_LINES = 2**24, 128
# From which length of a reduced inner dimension there are how many. Timed on a Zen 5; order.
INNER_ACCUMULATORS = (0, 16), (128, 32), (512, 64)
OUTER_ACCUMULATORS, ROW_ACCUMULATORS = 96, 512  # along a kept last dimension: shared out, or not
MIN_GENERATED = 2**17  # elements from which an eager call runs as a generated kernel
MIN_GENERATED_PRODUCT = 2**14  # elements of a product or a running product, likewise
MIN_GENERATED_DRAWS = 2**13  # words of the random stream, likewise
MIN_SHUFFLE = 64  # elements, likewise
ROUTINE_CALLS, ROUTINE_WORK = 8, 2**22  # either of which comes before a routine is built
SHORT_ROUTINE_CALL = 1 / 16  # what a call counts as if it saves only microseconds
# Columns that a loop with a transposed operand takes at a time, and the row length from which it
# does. Of 16, 32 and 64, the first was the quickest on 1024 x 1024 floats.
STRIPE, MIN_STRIPED = 16, 256
MIN_PACKED_COPY, PACKED_COPY_DEPTH = 2**12, 64  # elements of a transposed copy, and rows at a time
MAX_UNROLLED = 4  # the size of a last dimension that is written out, so that the next is vectors
# Larger outer loops and strides are parameters, so that more loops share a kernel.
MAX_LITERAL_OUTER, MAX_LITERAL_STRIDE = 1, 16
MAX_UNROLLED_WORK = 96  # operations in all; four copies of `pow` took GCC 12 a second to build
FUNCTIONS_PER_UNIT, MAX_UNITS = 4, 8  # how a build is split among compiler processes
BUILD_HEAD_START = 0.008  # seconds that a background build gets to start, without the GIL's delays
MAX_CACHE_BYTES = 2**28  # of built code on disk
CACHED_JOB_PLANS = 64  # sets of sizes for which a job with symbolic sizes keeps its plan
TIMED_EVERY = 16  # runs, of which one is timed for `explain`, after that many first ones

# Matrix products, convolution and pooling. All are estimates.
PRODUCT_DEPTH, PACKED_ROWS = 256, 48  # terms, and left rows, that are packed at once; order
PRODUCT_TASK_ROWS, PRODUCT_TASK_BYTES = 6 * PACKED_ROWS, 1024  # the largest block of one task
MIN_SPREAD_MATRIX = 2**14  # elements of a recurrent weight, for its rows to be padded
MIN_PRODUCT_TASK = 2**18  # multiplications that are worth a task; order
# Split-K: a result up to this size is summed in parts at least so deep, and at most so many; order
MAX_SPLIT_RESULT, MIN_SPLIT_DEPTH, MAX_SPLITS = 2**13, 256, 32
CONV_DEPTH, CONV_PANEL = 288, 256  # rows of a panel, and columns of one that is summed over; order
CONV_MAX_FILTERS = 512  # in one task
CONV_MAX_PARTS, CONV_PARTIAL_BYTES = 16, 2**20  # partial sums of a gradient, and their size; order
CONV_PADDED_BYTES = 2**18  # of an input's gradient that one task adds into; order
POOL_BLOCK = 64  # windows of max pooling that are compared side by side

# CUDA: `compare.py --device cuda`, on an H100. Times are in cycles of one multiprocessor. Order.
GPU_BLOCK, GPU_REGION_BLOCK = 256, 512  # threads in a block, and in one of a launch with regions
GPU_RESIDENT = 1024  # threads that a multiprocessor runs at once, with 64 registers each
GPU_MAX_WAVES = 8  # times that a loop's blocks fill the GPU; each thread then takes several items
GPU_LAUNCH, GPU_BARRIER = 4000, 300  # what one more launch costs, and one more step of a region
GPU_NEAR, GPU_FAR = 40, 300  # the latency of shared memory and of the second-level cache
# Terms that one thread adds in a row, in a sum and in a product. That bounds the rounding error.
GPU_MAX_TERMS, GPU_MAX_DEPTH = 128, 4096
GPU_MAX_ROW, GPU_MAX_WEIGHT = 2**14, 2**16  # elements of a region's row, and of what it multiplies
GPU_MAX_WORDS, GPU_WORD_ROOM = 1500, 2048  # a region's addresses, and the shared memory for them
GPU_SUM_SHARE = 0.4  # of shared memory, for a region's sums over rows
GPU_MAX_PARTIALS = 4  # such a sum's partial results, over the elements that it reads
GPU_MIN_TILE, GPU_TILE_ITEMS = 8, 8  # rows below which values spill; a thread's items in a step
GPU_HEAVY_TILE = 4  # the fewest rows in a tile whose block reads large weights
GPU_ELEMENT = 0.3  # the least that an element costs a step of one block, which waits for memory
GPU_POSTPONED_BYTES = 2**25  # kept longer, so that work which nothing waits for is batched
GPU_MAX_HUB = 2**16  # elements of a value that is made ahead for its many readers
# Multiplications from which cuBLAS is used: in a step, alone, and for half precision.
MIN_CUBLAS, MIN_EAGER_CUBLAS, MIN_HALF_CUBLAS = 2**26, 2**22, 2**18
MIN_CUBLAS_FACE = 64 * 64  # the product of the two shortest sides; a thinner one waits for memory
CUBLAS_WORKSPACE = 2**25
MAX_SPARE_BYTES = 2**25  # of a step's outputs that are allocated one run ahead
MAX_UPLOAD_BYTES = 2**27  # of CPU tensors that a compiled step may send to the GPU on each run
MIN_UNRESERVED = 2**16  # bytes from which a block's host addresses reserve no swap space
GPU_TIMED_RUNS = range(2, 6)  # timing makes the host wait, and the first run captures the graphs
