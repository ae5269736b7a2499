"""`_assert`, which checks a tensor without reading it."""

import pytest

import rushlight as rl
from rushlight._subclasses.fake_tensor import FakeTensorMode
from rushlight.func import vmap


def positive_root(x):
    rl._assert((x > 0).all(), "x must be positive")
    return x.sqrt()


@pytest.mark.parametrize("wrap", [lambda f: f, vmap, lambda f: rl.compile(f, fullgraph=True)])
def test_assert_on_a_tensor(wrap):
    function = wrap(positive_root)
    for _ in range(4):
        assert function(rl.tensor([4.0, 9.0])).tolist() == [2, 3]
    with pytest.raises(AssertionError, match="x must be positive"):
        function(rl.tensor([4.0, -9.0]))


def test_assert_on_anything_else():
    with FakeTensorMode():
        assert positive_root(rl.empty(2)).shape == (2,)
    with pytest.raises(AssertionError, match="empty"):
        rl._assert([], "empty")
    with pytest.raises(RuntimeError, match="ambiguous"):
        rl._assert(rl.ones(2), "")
