import warnings

import pytest


@pytest.fixture(autouse=True)
def without_pytorchs_notices():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CS. tensor support|invariant)")
        warnings.filterwarnings("ignore", "torch.sparse.SparseTensor")
        yield
