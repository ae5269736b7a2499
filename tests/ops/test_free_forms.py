"""The functions that stand for a method, and the small questions and settings beside them."""

import pytest
import torch

import rushlight as rl
from rushlight._ops import in_place
from rushlight._subclasses.fake_tensor import FakeTensorMode
from rushlight.func import vmap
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


@pytest.mark.parametrize(
    ("name", "args"),
    [("split_copy", (2,)), ("split_with_sizes_copy", ([1, 2],)), ("unbind_copy", (1,))],
)
def test_copies_of_pieces(name, args):
    x = rl.arange(6.0).view(3, 2)
    expected = getattr(torch, name)(torch.arange(6.0).view(3, 2), *args)
    pieces, outs = getattr(rl, name)(x, *args), [rl.empty(0), rl.empty(0)]
    getattr(rl, name)(x, *args, out=outs)
    x.zero_()
    assert_same([*pieces, *outs], [*expected, *expected])


def test_view_as_complex_copy():
    x = rl.tensor([[1.0, 2.0]])
    assert (rl.view_as_complex_copy(x).mul_(2).tolist(), x.tolist()) == ([2 + 4j], [[1, 2]])


def test_detach_copy():
    x = rl.ones(2, requires_grad=True)
    copy = rl.detach_copy(x).add_(1)
    assert (x.tolist(), copy.tolist(), copy.requires_grad) == ([1, 1], [2, 2], False)


def test_apply():
    x = rl.arange(6).view(2, 3)
    x.t()[1:].apply_(lambda value: value * 1.5)
    assert x.tolist() == [[0, 1, 3], [3, 6, 7]]
    with pytest.raises(TypeError, match="must give a number"):
        x.apply_(str)
    with pytest.raises(RuntimeError, match="no gradient"):
        rl.ones(1, requires_grad=True).apply_(abs)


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


@pytest.mark.parametrize("kind", [rl.DoubleTensor, "torch.DoubleTensor"])
def test_default_tensor_type(kind):
    try:
        rl.set_default_tensor_type(kind)
        assert rl.ones(1).dtype is rl.float64
    finally:
        rl.set_default_tensor_type(rl.FloatTensor)
    for refused in (rl.LongTensor, rl.float32, "Tensor"):
        with pytest.raises(TypeError, match="floating"):
            rl.set_default_tensor_type(refused)


def test_default_tensor_type_on_a_gpu():
    with FakeTensorMode():
        try:
            rl.set_default_tensor_type("torch.cuda.FloatTensor")
            assert rl.ones(1).is_cuda
        finally:
            rl.set_default_tensor_type(rl.FloatTensor)
        assert rl.ones(1).is_cpu


def test_record_stream_needs_a_gpu():
    with FakeTensorMode():
        assert rl.empty(1, device="cuda").record_stream(object()) is None
    with pytest.raises(NotImplementedError, match="CUDA tensor"):
        rl.ones(1).record_stream(object())


def test_typename_of_other_objects():
    names = [rl.typename(each) for each in (3, len, rl.FloatTensor, pytest.raises(OSError))]
    assert names[:3] == ["int", "len", "torch.FloatTensor"]
    assert names[3] == torch.typename(pytest.raises(OSError))


def test_views_and_old_formats():
    x = rl.ones(2, 3)
    assert (x._is_view(), x.t()._is_view()) == (False, True)
    assert not rl.empty_strided((2,), (3,), requires_grad=True)._is_view()
    assert x.t().clone(memory_format=rl.legacy_contiguous_format).is_contiguous()


def test_hermitian_transpose():
    assert rl.tensor([[1j, 2]]).H.tolist() == [[-1j], [2]]
    with pytest.raises(RuntimeError, match="use mH"):
        _ = rl.ones(2, 2, 2).H
