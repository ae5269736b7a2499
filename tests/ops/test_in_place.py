"""The top-level functions that work in place, and `apply_`."""

import pytest
import torch

import rushlight as rl
from rushlight._ops import in_place
from tests.ops.oracle import assert_same

ARGUMENTS = {
    "addmv_": lambda lib: (lib.ones(3, 2), lib.ones(2)),
    "as_strided_": lambda lib: ((2,), (2,)),
    "index_put_": lambda lib: ((lib.tensor([1]),), lib.tensor(5.0)),
    "resize_as_": lambda lib: (lib.ones(1, 2),),
    **dict.fromkeys(["clamp_", "clamp_max_", "clamp_min_", "clip_", "fill_"], lambda lib: (0.5,)),
    **dict.fromkeys(["gcd_", "lcm_", "ldexp_", "xlogy_"], lambda lib: (lib.tensor([2, 3, 4]),)),
}


@pytest.mark.parametrize("name", in_place.__all__)
def test_function_in_place(name):
    def written(library):
        x = library.tensor([4, 5, 6] if name in ("gcd_", "lcm_") else [-0.25, 0.75, 1.5])
        assert getattr(library, name)(x, *ARGUMENTS.get(name, lambda lib: ())(library)) is x
        return x

    assert_same(written(rl), written(torch))
    with pytest.raises(TypeError, match="expected a tensor"):
        getattr(rl, name)([1.0])


def test_apply():
    x = rl.arange(6).view(2, 3)
    x.t()[1:].apply_(lambda value: value * 1.5)
    assert x.tolist() == [[0, 1, 3], [3, 6, 7]]
    with pytest.raises(TypeError, match="must give a number"):
        x.apply_(str)
    with pytest.raises(RuntimeError, match="no gradient"):
        rl.ones(1, requires_grad=True).apply_(abs)
