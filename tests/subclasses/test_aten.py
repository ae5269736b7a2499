"""The operators that handlers are shown, and calling them directly."""

import pickle

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode as TorchsMode

import rushlight as rl
from rushlight.testing import assert_close
from rushlight.utils._python_dispatch import TorchDispatchMode
from rushlight.utils._pytree import tree_map
from tests.matrix.harness import REFUSALS, as_function
from tests.samples import BY_NAME
from tests.subclasses.boxes import Handled

aten = rl.ops.aten


def variables(library):
    x = library.arange(1.0, 10).view(3, 3).clone()
    return {
        "torch": library,
        "aten": library.ops.aten,
        "F": library.nn.functional,
        "x": x,
        "y": x.flip(0),
        "i": library.tensor([2, 0]),
    }


def shown(library, mode, expression):
    calls = []

    def outline(value):
        return "tensor" if isinstance(value, library.Tensor) else repr(value)

    class Log(mode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            calls.append((str(func), tree_map(outline, (args, kwargs))))
            return func(*args, **kwargs)

    names = variables(library)
    with Log():
        eval(expression, names)
    return calls


@pytest.mark.parametrize(
    "expression",
    [
        "x.sin(), x + y, 2 * x, 2 - x, x / 2, x ** 2, 2 ** x, x ** y, x % 2, x > 1, x == y",
        "x.add_(y), x.exp_(), x.pow_(2), x.copy_(y), x.fill_(2), x.zero_()",
        "torch.add(x, y, out=y), torch.sin(x, out=y), torch.addcmul(x, y, y, value=2)",
        "x.div(y, rounding_mode='trunc'), x.lerp(y, 0.5), torch.where(x > y, x, y)",
        "x @ y, x[0] @ y[0], x.sum(), x.sum(0), x.mean(1, True), x.argmax(0), x.cumsum(1)",
        "x.double(), x.clone(), x.t().contiguous(), torch.cat([x, y]), torch.cat([x, y], 1)",
        "x.view(-1), x[None].transpose(0, 2), x.expand(2, 3, 3), x.flip(0), x[0:2]",
        "x[i], x[:, i], x.index_select(1, i), x.index_put((i,), y[0], True), x.gather(0, i[None])",
        "x.softmax(0), F.gelu(x, approximate='tanh'), F.silu(x), torch.tensor([1.0])",
        "F.conv1d(x[None], y[None], stride=2, padding=1)",
    ],
)
def test_calls_are_shown_as_pytorch_shows_them(expression):
    assert shown(rl, TorchDispatchMode, expression) == shown(torch, TorchsMode, expression)


@pytest.mark.parametrize(
    "expression",
    ["torch.zeros(2)", "torch.full((2,), 3.0)", "torch.randn(2)", "torch.randint(1, 5, (2,))"],
)
def test_factories_have_atens_names_and_arguments(expression):
    [(ours, (args, _))] = shown(rl, TorchDispatchMode, expression)
    [(theirs, (expected, _))] = shown(torch, TorchsMode, expression)
    assert (ours, args) == (theirs, expected)


@pytest.mark.parametrize("layout", ["contiguous", "permuted"])
def test_every_shown_call_reproduces_itself_and_exists_in_aten(layout):
    operators = set()
    for sample in (each for samples in BY_NAME.values() for each in samples):
        function, tensors = as_function(sample), sample.tensors(rl, "float64", layout)
        try:
            expected = function(*tensors)
        except REFUSALS:
            continue
        with Handled() as outer, Handled() as inner:
            results = function(*tensors)
        assert outer.operators == inner.operators, sample
        assert_close(results, expected, rtol=0, atol=0, equal_nan=True, check_stride=True)
        operators.update(inner.operators)
    for func in (each for each in operators if each.namespace == "aten"):
        assert func._overloadname in getattr(torch.ops.aten, func._opname).overloads(), func


def test_layout_that_aten_cannot_express_is_an_extra_keyword():
    x, seen = rl.ones(2, 3, 4).permute(1, 2, 0), []

    def run(func, *args, **kwargs):
        seen.append((kwargs["stride"], func(*args, **kwargs).stride()))
        return func(*args, **kwargs)

    with Handled(run):
        rl.zeros_like(x), rl.randn_like(x)
    assert seen == [([4, 1, 12], (4, 1, 12))] * 2


def test_primitive_that_aten_lacks_is_shown_under_its_own_name():
    x = rl.tensor([1.0, 3.0, 2.0])
    with Handled() as mode:
        assert x.topk(2).indices.tolist() == [1, 2]
    assert rl.ops.rushlight.argtopk.default in mode.operators
    assert str(rl.ops.rushlight.argtopk.default) == "rushlight.argtopk.default"


@pytest.mark.parametrize(
    "expression",
    [
        "aten.add(x, y)",
        "aten.add.Tensor(x, y, alpha=2)",
        "aten.mul_.Scalar(x, 3)",
        "aten.abs.default(torch.complex(x, y))",
        "aten.ceil.default(i)",
        "aten.rsub.Scalar(x, 1)",
        "aten.copy.default(x, y[0])",
        "aten.copy_.default(x, y[0])",
        "aten.index.Tensor(x, [None, i])",
        "aten.index.Tensor(x, [x > 4])",
        "aten.index_put.default(x, [x > 4], y[0, 0])",
        "aten.scatter.value(x, 0, i[None], 7)",
        "aten.index_add.default(x, 0, i, y[:2], alpha=2)",
        "aten.slice.Tensor(x, -1, 1, 2**63 - 1)",
        "aten.addmm.default(x, x, y)",
        "aten.max.dim(x, 1)[0]",
        "aten.detach.default(x)",
        "aten.embedding.default(x, i)",
        "aten.leaky_relu_.default(-x)",
        "aten.elu.default(-x, 2, 3, 0.5)",
        "aten.linalg_vector_norm.default(x)",
        "aten.linalg_det.default(x + torch.eye(3))",
        "aten._to_copy.default(x, dtype=torch.int32)",
        "aten.convolution.default(x[None], y[:, None], None, [2], [0], [1], True, [1], 1)",
    ],
)
def test_direct_calls_agree_with_pytorch(expression):
    ours, theirs = (eval(expression, variables(library)) for library in (rl, torch))
    assert_close(ours, rl.from_numpy(theirs.numpy()))


def test_direct_calls_are_differentiated():
    x = rl.ones(2, requires_grad=True)
    aten.mul.Tensor(x, x).sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_operators_describe_themselves_as_in_pytorch():
    def facts(func):
        packet, schema = func.overloadpacket, func._schema
        names = [(str(each), repr(each), each.__name__) for each in (func, packet)]
        return names, func.name(), func.namespace, func.is_view, schema.name, schema.is_mutable

    for name in ("aten.add_.Tensor", "aten.sin.out", "aten.view.default"):
        assert facts(eval(name, variables(rl))) == facts(eval(name, variables(torch)))
    assert {aten.sin.default: 1}[aten.sin.default] == 1
    assert aten.sin.default != aten.sin and aten.sin.default.overloadpacket is aten.sin
    assert pickle.loads(pickle.dumps(aten.add.Tensor)) is aten.add.Tensor
    assert isinstance(aten.add.Tensor, rl._ops.OpOverload)


@pytest.mark.parametrize("path", ["aten.nonsense", "aten.add.nonsense", "aten.manual_seed"])
def test_unknown_names_are_absent(path):
    with pytest.raises(AttributeError, match=path.rpartition(".")[2]):
        eval(path)
