"""One module for each kind of fault. Its `probe` takes a `Harness` and gives an `Outcome`."""
