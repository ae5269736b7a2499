"""Machine code: the C compiler, its cache, the library kernels in c/ and their thread pool."""
