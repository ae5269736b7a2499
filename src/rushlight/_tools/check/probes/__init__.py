"""One module for each kind of fault. Its `probe` takes a bench and gives an outcome."""
