"""Tensors whose class defines `__torch_dispatch__`."""

import copy
import pickle

import pytest
import torch

import rushlight as rl
from rushlight import nn
from rushlight.testing import assert_close
from rushlight.utils._mode_utils import no_dispatch
from tests.subclasses.boxes import Boxed, Handled

aten = rl.ops.aten


class Counted(rl.Tensor):
    """Has values of its own, which its handler reaches through `super()`."""

    calls = 0

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        Counted.calls += 1
        result = super().__torch_dispatch__(func, types, args, kwargs)
        return cls(result) if type(result) is rl.Tensor else result


def test_wrapper_that_requires_grad_gets_a_wrapped_gradient():
    x = Boxed(rl.tensor([0.0, 1.0]), requires_grad=True)
    x.exp().sum().backward()
    assert_close(x.grad.inner, x.inner.exp())
    assert not x.inner.requires_grad


def test_nested_wrappers_under_transforms():
    x = rl.randn(3, 2)
    slopes = rl.vmap(rl.func.grad(lambda row: row.sin().sum()))(Boxed(Boxed(x)))
    assert_close(slopes.inner.inner, x.cos())


def test_view_shares_storage_and_version():
    x = Boxed(rl.zeros(2, 2))
    row = x[1]
    row.add_(1)
    assert (x._version, row._version, row.storage_offset()) == (1, 1, 2)
    assert row._base is x and x.inner.tolist() == [[0, 0], [1, 1]]


def test_write_to_a_saved_wrapper_is_noticed():
    y = Boxed(rl.ones(2), requires_grad=True).exp()
    y.detach().mul_(2)
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_detach_keeps_attributes_in_slots_too():
    class Slotted(Boxed):
        __slots__ = ("inner",)

    x = Slotted(rl.ones(2), requires_grad=True)
    x.label = "x"
    y = x.detach()
    assert (type(y), y.inner, y.label, y.requires_grad) == (Slotted, x.inner, "x", False)


def test_values_are_read_through_the_handler():
    x = Boxed(rl.tensor([[1.5, 0.0]]))
    with Handled() as mode:
        assert (x[0, 0].item(), bool(x[0, 1])) == (1.5, False)
    assert mode.operators.count(aten._local_scalar_dense.default) == 2
    assert (x.tolist(), repr(x)) == ([[1.5, 0]], "Boxed([[1.5000, 0.0000]])")
    assert "size=(2000,)" in repr(Boxed(rl.ones(2000)))
    with pytest.raises(RuntimeError, match="NumPy"):
        x.numpy()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("cls", [Boxed, Counted])
def test_copies_are_independent(cls, duplicate):
    x = nn.Parameter(cls(rl.ones(2)))
    y = duplicate(x)
    y.detach().add_(1)
    assert (type(y), y.requires_grad, x.tolist(), y.tolist()) == (cls, True, [1, 1], [2, 2])
    assert isinstance(y, nn.Parameter)


def test_wrapper_as_a_parameter_trains_like_a_plain_one():
    plain, x = nn.Linear(3, 2), rl.randn(4, 3)
    boxed = copy.deepcopy(plain)
    boxed.weight = nn.Parameter(Boxed(boxed.weight.detach()))
    boxed.bias = nn.Parameter(Boxed(boxed.bias.detach()))
    assert not isinstance(boxed.weight.detach(), nn.Parameter)
    for model in (plain, boxed):
        optimizer = rl.optim.Adam(model.parameters(), lr=0.1)
        for _ in range(2):
            model(x).square().sum().backward()
            optimizer.step()
    assert_close(boxed.state_dict()["weight"].inner, plain.weight.detach())


def assigned_class(x):
    x.__class__ = Counted
    return x


@pytest.mark.parametrize(
    "make",
    [
        Counted,
        assigned_class,
        lambda x: x.as_subclass(Counted),
        lambda x: rl.Tensor._make_subclass(Counted, x),
    ],
)
def test_subclass_over_real_memory(make):
    plain = rl.ones(2, 2)
    x, before = make(plain.detach()), Counted.calls
    x[0].mul_(3)
    assert Counted.calls == before + 2 and x._version == 1
    assert plain.tolist() == x.tolist() == [[3, 3], [1, 1]]
    assert (type(x.sum()), x.sum().item()) == (Counted, 8)
    with no_dispatch():
        assert type(x + 1) is rl.Tensor


def test_gradient_passes_into_and_out_of_a_subclass():
    leaf = rl.ones(2, requires_grad=True)
    (leaf.as_subclass(Counted) * 3).as_subclass(rl.Tensor).sum().backward()
    assert leaf.grad.tolist() == [3, 3]


def test_next_class_is_asked_when_one_declines():
    class Declines(Boxed):
        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return NotImplemented

    declines = Declines(rl.ones(1))
    assert (Boxed(rl.ones(1)) + declines).inner.tolist() == [2]
    with pytest.raises(TypeError, match=r"sin.*Declines"):
        declines.sin()


def test_misuse_is_named():
    x = Boxed(rl.ones(2))
    with pytest.raises(RuntimeError, match="without values"), no_dispatch():
        x.sin()
    with pytest.raises(RuntimeError, match="without values"):
        x.as_subclass(rl.Tensor)
    with pytest.raises(TypeError, match="__torch_dispatch__"):
        rl.Tensor._make_wrapper_subclass(nn.Parameter, (2,))
    with pytest.raises(RuntimeError, match="shape"):
        x.add_(rl.ones(2, 2))


def test_a_wrapper_that_is_rearranged_in_place_takes_the_new_inner_tensor():
    x = Boxed(rl.ones(2, 3))
    x.t_()
    assert x.inner.shape == (3, 2)


def test_detach_cuts_the_history_of_the_tensors_inside():
    x = Boxed(rl.ones(2, requires_grad=True))
    for cut in (x.detach(), x.data):
        assert x.inner.requires_grad and not cut.inner.requires_grad
        assert cut.inner.data_ptr() == x.inner.data_ptr()


def test_reading_values_ends_even_if_a_handler_ignores_slices():
    class Stubborn(Boxed):
        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return cls(args[0].inner)

    with pytest.raises(RuntimeError, match="cannot be read"):
        Stubborn(rl.ones(2)).tolist()


def permutation(lib, order):
    class Permutation(lib.Tensor):
        """Stands for a matrix that has neither its shape nor its dtype."""

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            assert func is lib.ops.aten.mm.default
            return args[1][lib.tensor(order)]

    return lib.Tensor._make_wrapper_subclass(Permutation, (1, len(order) + 1), dtype=lib.int64)


def test_handler_may_multiply_matrices_that_do_not_fit():
    def products(lib):
        matrix, x = permutation(lib, [2, 0, 1]), lib.arange(6.0).view(3, 2)
        return (matrix @ x).tolist(), lib.mm(matrix, x).tolist()

    assert products(rl) == products(torch)
    x = rl.zeros(2, 1, requires_grad=True)
    (permutation(rl, [1, 0]) @ x)[0].sum().backward()
    assert x.grad.tolist() == [[0], [1]]
    for wrapper in (Boxed(rl.ones(2, 3)), Counted(rl.ones(2, 3))):
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            wrapper @ rl.ones(2, 3)
