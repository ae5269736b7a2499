"""Settings of `make_fx`."""

use_duck_shape = False  # whether sizes that are equal in the example are taken to be always equal
