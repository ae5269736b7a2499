"""Machine code: the C compiler, its cache, and the fixed kernels with their pool of threads."""
