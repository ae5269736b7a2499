"""What a subclass overrides is for its users, and the library's operators do not see it."""

import copy
import pickle

import pytest

import rushlight as rl
from rushlight import nn
from rushlight.autograd import forward_ad
from rushlight.nn import functional as F
from rushlight.testing import assert_close
from tests.compiler.replaying import replayed
from tests.subclasses.traps import released, trapped


def plain(x):
    return rl.Tensor.as_subclass(x, rl.Tensor)


def assert_operators_are_unmoved(make):
    def results(x):
        y = F.layer_norm(x, (3,)), rl.var(x), F.softplus(x), rl.pow(x, x), rl.cov(x)
        slopes = [rl.autograd.grad(rl.sum(rl.sin(each)), leaf, retain_graph=True) for each in y]
        return [plain(each) for each in (*y, *(slope for (slope,) in slopes))]

    leaf = (1 + rl.rand(2, 3)).requires_grad_()
    assert_close(results(make(leaf * 1)), results(leaf * 1))


class Statistics:
    shape = "labelled"

    def mean(self, *args, **kwargs):
        return "mean"

    def __mul__(self, other):
        return "product"

    __rmul__ = __sub__ = __mul__


def test_a_mixin_overrides_for_users_alone():
    class Mixed(Statistics, rl.Tensor):
        pass

    assert_operators_are_unmoved(lambda x: x.as_subclass(Mixed))
    x = rl.ones(2).as_subclass(Mixed)
    assert (x.shape, x.mean(), x * 2, rl.ones(2) * x) == ("labelled", "mean", "product", "product")


def test_members_may_be_assigned_after_the_class_statement():
    class Late(rl.Tensor):
        pass

    Late.__mul__ = Late.__rmul__ = Late.__sub__ = Statistics.__mul__
    x = rl.ones(2).as_subclass(Late)
    Late.mean = Statistics.mean
    assert_operators_are_unmoved(lambda x: x.as_subclass(Late))
    assert (x.mean(), x * 2) == ("mean", "product")


@pytest.mark.parametrize("base", [rl.Tensor, nn.Parameter])
def test_an_instance_may_store_anything_under_a_methods_name(base):
    class Normalised(base):
        pass

    def labelled(x):
        x = x.as_subclass(Normalised)
        x.mean = x.sum = x.log = x.pow = x.size = x.to = 0.5
        assert x.mean == 0.5
        return x

    assert_operators_are_unmoved(labelled)


def test_overrides_cooperate_through_super():
    class Base(rl.Tensor):
        def __neg__(self):
            return ["base", super().__neg__().item()]

    class Left(Base):
        pass

    class Right(Base):
        def __neg__(self):
            return ["right", *super().__neg__()]

    class Both(Left, Right):
        pass

    assert -rl.ones(()).as_subclass(Left) == ["base", -1]
    assert -rl.ones(()).as_subclass(Both) == ["right", "base", -1]


def test_a_class_that_handles_attributes_itself_is_not_asked_for_the_tensors_fields():
    source, stored = rl.ones(2, requires_grad=True), {}

    class Proxy(rl.Tensor):
        def __getattr__(self, name):
            return stored[name] if name in stored else getattr(source, name)

        def __setattr__(self, name, value):
            stored[name] = value

    x = rl.ones(2).as_subclass(Proxy).requires_grad_()
    x.label = "mine"
    (3 * x).sum().backward()
    assert (x.grad.tolist(), source.grad) == ([3, 3], None)
    assert (x.label, list(stored)) == ("mine", ["label"])


def test_gradients_that_are_traps_are_summed_cast_and_accumulated():
    x = rl.ones(2, requires_grad=True)
    for _ in range(2):
        y = x.double().expand(3, 2)
        rl.autograd.backward([y, y], trapped([rl.ones(3, 2).double()] * 2))
    assert x.grad.tolist() == [12, 12]


def test_a_trap_may_be_a_leaf_a_dual_or_the_target_of_a_write():
    leaf = rl.Tensor.requires_grad_(trapped(rl.ones(2)))
    written = rl.mul(leaf, 1)
    rl.Tensor.mul_(rl.narrow(written, 0, 0, 1), leaf_part := rl.narrow(leaf, 0, 1, 1))
    rl.autograd.backward(rl.sum(rl.add(written, leaf_part)))
    assert released(rl.Tensor.grad.__get__(leaf)).tolist() == [1, 4]
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(*trapped([rl.ones(2), rl.ones(2)]))
        assert released(forward_ad.unpack_dual(rl.pow(dual, 3)).tangent).tolist() == [3, 3]


def test_python_code_that_asks_the_tensor_in_pytorch_does_here():
    calls = []

    class Noting(nn.Parameter):
        def to(self, *args, **kwargs):
            calls.append("to")
            return super().to(*args, **kwargs)

        def flip(self, *dims):
            calls.append("flip")

    layer = nn.Linear(2, 2, bias=False)
    layer.weight = Noting(rl.ones(2, 2))
    layer.to(rl.float64)(rl.ones(2).double())
    reversed(layer.weight)
    assert calls == ["to", "flip"]


def test_a_compiled_function_follows_an_overridden_operator():
    factors = [2.0]

    class Scaled(rl.Tensor):
        def __neg__(self):
            return rl.mul(self, factors[0])

    def negated(x):
        return plain(-x)

    x, compiled = rl.ones(2).as_subclass(Scaled), rl.compile(negated, fullgraph=True)
    for factors[0] in (2.0, 3.0):
        assert replayed(negated, lambda: (x,), compiled)(x).tolist() == [factors[0]] * 2


class Tagged(rl.Tensor):
    __slots__ = ("_view",)


def tagged(x):
    x = x.as_subclass(Tagged)
    x._spec, x._node, x._view, x._array = "abcd"
    return x


def tags(x):
    return type(x), x._spec + x._node + x._view + x._array, x.tolist()


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_keep_private_attributes(duplicate):
    assert tags(duplicate(tagged(rl.ones(1)))) == (Tagged, "abcd", [1])


@pytest.mark.filterwarnings("ignore:.*sets attributes on a tensor")
def test_compiled_functions_read_and_return_private_attributes():
    x, compiled = tagged(rl.ones(1)), rl.compile(lambda x: tagged(x * len(x._spec)))
    for x._spec in ("a", "aa"):
        for _ in range(5):
            assert tags(compiled(x)) == (Tagged, "abcd", [len(x._spec)])


RNN = nn.utils.rnn
NOT_PYTHON_IN_PYTORCH = {
    "foreach": lambda x: rl._foreach_add([x], [x]),
    "pad_sequence": lambda x: RNN.pad_sequence([x, x]),
    "pack_padded_sequence": lambda x: RNN.pack_padded_sequence(x, [2, 1]).data,
    "conv1d_input": lambda x: nn.grad.conv1d_input((2, 2, 3), x, x),
    "LSTM": lambda x: nn.LSTM(2, 2)(x),
    "GRUCell": lambda x: nn.GRUCell(2, 2)(rl.select(x, 0, 0)),
    "vmap": rl.vmap(rl.sin),
    "jacrev": rl.func.jacrev(rl.sin),
    "jacfwd": rl.func.jacfwd(rl.sin),
}


@pytest.mark.parametrize("name", NOT_PYTHON_IN_PYTORCH)
def test_the_toolkit_does_not_use_overrides_where_pytorch_has_a_kernel(name):
    def result(convert):
        rl.manual_seed(0)
        return released(NOT_PYTHON_IN_PYTORCH[name](convert(rl.rand(2, 2, 2))))

    assert_close(result(trapped), result(plain))


def test_functional_softmax_asks_the_tensor_as_in_pytorch():
    class Masked(rl.Tensor):
        softmax = log_softmax = lambda self, dim, dtype=None: "mine"

    x = rl.ones(2).as_subclass(Masked)
    assert F.softmax(x, 0) == F.log_softmax(x, 0) == "mine"


def test_jvp_keeps_a_primals_handler():
    class Doubling(rl.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            result = super().__torch_function__(func, types, args, kwargs)
            return 2 * result if func is rl.sin else result

    _, tangent = rl.func.jvp(rl.sin, (rl.zeros(1).as_subclass(Doubling),), (rl.ones(1),))
    assert tangent.item() == 2


@pytest.mark.parametrize("owner", [rl.Tensor, rl.nn.Parameter])
@pytest.mark.parametrize("name", ["mean", "sum", "__mul__", "__sub__", "view", "rsqrt"])
def test_operators_ignore_a_method_replaced_on_the_librarys_class(owner, name, monkeypatch):
    x = rl.nn.Parameter(rl.arange(6.0).reshape(2, 3))

    def results():
        y = rl.sin(rl.nn.functional.layer_norm(x, (3,)))
        return rl.autograd.grad(rl.var(y, 0)[0], x)[0].tolist()

    expected, mine = results(), lambda *args, **kwargs: "mine"
    monkeypatch.setattr(owner, name, mine)
    assert (getattr(owner, name), getattr(x, name)(), results()) == (mine, "mine", expected)


def test_a_replaced_property_can_be_read_and_set(monkeypatch):
    own, given = rl.Tensor.requires_grad, []
    monkeypatch.setattr(
        rl.Tensor, "requires_grad", property(own.fget, lambda x, on: given.append(on))
    )
    x = rl.ones(2)
    x.requires_grad = True
    assert (given, x.requires_grad) == ([True], False)


def test_a_compiled_function_follows_a_replaced_method(monkeypatch):
    fast, x = rl.compile(lambda x: x.sin() + 1), rl.zeros(2)
    for replacement, expected in [(None, 1), (rl.Tensor.cos, 2), (lambda x: x + 5, 6)]:
        if replacement:
            monkeypatch.setattr(rl.Tensor, "sin", replacement)
        assert [fast(x)[0].item() for _ in range(4)] == [expected] * 4


def test_an_operator_that_is_assigned_late_is_hidden_too():
    class Late(rl.Tensor):
        pass

    x = rl.ones(2).as_subclass(Late).requires_grad_()
    Late.__mul__ = lambda self, other: "mine"
    assert (x * 2, rl.autograd.grad(x.pow(3).sum(), x)[0].tolist()) == ("mine", [3, 3])


def test_deleting_a_replaced_method_brings_the_original_back():
    original = rl.Tensor.sin
    rl.Tensor.sin = lambda x: "mine"
    del rl.Tensor.sin
    assert rl.Tensor.sin is original
