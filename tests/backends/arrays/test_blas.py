import pytest

import rushlight as rl
from rushlight._backends.arrays import blas


def test_the_programs_own_number_of_threads_comes_back_even_after_an_error():
    get, choose = blas._control("numpy.linalg._umath_linalg")
    usual = get()
    choose(2)
    try:
        with blas.one_thread:
            with pytest.raises(rl.linalg.LinAlgError):
                rl.linalg.cholesky(-rl.eye(40))
            assert get() == 1
        assert get() == 2
    finally:
        choose(usual)
