import ctypes

# These tests are for `make test-sanitized`, which loads AddressSanitizer first.
collect_ignore_glob = [] if hasattr(ctypes.pythonapi, "__asan_init") else ["test_*.py"]
