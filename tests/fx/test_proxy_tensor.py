import pickle

import pytest
import torch as oracle
from torch.fx.experimental.proxy_tensor import make_fx as their_make_fx

import rushlight as torch
from rushlight import nn
from rushlight.fx.experimental.proxy_tensor import make_fx
from rushlight.testing import assert_close

modes = pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])


def targets(traced):
    return [str(node.target) for node in traced.graph.nodes if node.op == "call_function"]


def test_the_operators_are_pytorchs():
    def function(x, y):
        return (x.sin() @ y).exp().sum(0)

    ours = make_fx(function)(torch.ones(2, 3), torch.ones(3, 4))
    assert targets(ours) == targets(their_make_fx(function)(oracle.ones(2, 3), oracle.ones(3, 4)))


@modes
def test_nested_gradients_are_traced_and_can_be_trained(mode):
    net = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))

    def residual(x):
        (slope,) = torch.autograd.grad(net(x).sum(), x, create_graph=True)
        (curve,) = torch.autograd.grad(slope[:, 0].sum(), x, create_graph=True)
        return (curve + slope.detach() * torch.tensor([1.0, 2.0])).square().mean()

    example = torch.rand(5, 2, requires_grad=True)
    traced = make_fx(residual, tracing_mode=mode, _allow_non_fake_inputs=True)(example)
    x = torch.rand(7 if mode == "symbolic" else 5, 2, requires_grad=True)
    assert_close(pickle.loads(pickle.dumps(traced))(x), residual(x))
    compiled = torch.compile(traced, fullgraph=True)
    for _ in range(3):
        ours, theirs = (torch.autograd.grad(f(x), net[0].weight) for f in (compiled, residual))
        assert_close(ours, theirs)


@modes
def test_transforms_structures_and_writes(mode):
    def function(batch, factor):
        total = torch.tensor([0.0, 1.0])
        total[:1] += batch["b"][0].sum()
        slopes = torch.vmap(torch.func.grad(lambda x: x.sin().sum()))(batch["a"])
        return {"slopes": slopes * factor, "total": total, "largest": batch["a"].max(0)}

    def inputs():
        return {"a": torch.rand(3, 2), "b": [torch.rand(4)]}, 2

    traced = make_fx(function, tracing_mode=mode)(*inputs())
    for args in (inputs(), inputs()):
        assert_close(traced(*args), function(*args))


def test_symbolic_sizes_that_were_equal_may_differ():
    def function(x, y):
        both = torch.stack([x, y.t()]).flatten(1)
        return both[:, len(x) // 2 :] / x.shape[1] + torch.arange(x.shape[0]).sum()

    traced = make_fx(function, tracing_mode="symbolic")(torch.rand(4, 4), torch.rand(4, 4))
    x, y = torch.rand(6, 3), torch.rand(3, 6)
    assert_close(traced(x, y), function(x, y))


def test_detach_is_kept_though_the_example_needs_no_gradient():
    traced = make_fx(lambda x: x * x.detach() + x.data)(torch.ones(1))
    x = torch.tensor([3.0], requires_grad=True)
    assert torch.autograd.grad(traced(x), x)[0] == 3


@torch.library.custom_op("test_fx::both", mutates_args=())
def both(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.from_numpy(x.numpy() + 1), torch.from_numpy(x.numpy() * 3)


both.register_fake(lambda x: (torch.empty_like(x), torch.empty_like(x)))


@modes
def test_a_users_operator_is_one_node(mode):
    traced = make_fx(lambda x: torch.sub(*both(x)), tracing_mode=mode)(torch.zeros(2))
    assert "torch.ops.test_fx.both.default(x)" in traced.code
    assert traced(torch.ones(2)).tolist() == [-1, -1]


def test_one_tensor_given_twice_is_two_inputs():
    x = torch.ones(1)
    assert make_fx(lambda a, b: a - b)(x, x)(3 * x, x) == 2


def test_decompositions_replace_operators():
    table = {torch.ops.aten.tanh.default: lambda x: x.sinh() / x.cosh()}
    traced = make_fx(lambda x: x.tanh(), table)(torch.ones(1))
    assert targets(traced) == ["aten.sinh.default", "aten.cosh.default", "aten.div.Tensor"]


@modes
def test_a_branch_on_values_is_refused(mode):
    with pytest.raises(RuntimeError, match="read of a traced tensor's values"):
        make_fx(lambda x: x if x.sum() > 0 else -x, tracing_mode=mode)(torch.ones(2))


def test_sparse_tensors_are_not_taken_for_constants():
    x = torch.eye(2)
    matrix = x.to_sparse()
    assert_close(make_fx(lambda x: matrix * x)(x)(x * 3), matrix * 3)
    traced = make_fx(lambda x: torch.detach(matrix * x) @ x)(x.clone().requires_grad_())
    assert_close(traced(x * 3), x * 9)
    assert not torch.func.grad(lambda x: traced(x)[0, 1])(x + 1)[0, 0]


@modes
def test_a_graph_of_writes_through_any_view_pickles(mode):
    def write(x):
        y = x.clone()
        y.as_strided((2,), (2,), 1).mul_(2)
        y.t()[0].add_(1)
        return y.as_strided_scatter(x[0, :2], (2,), (3,))

    x = torch.arange(6.0).view(2, 3)
    traced = make_fx(torch.func.functionalize(write), tracing_mode=mode)(x)
    assert_close(pickle.loads(pickle.dumps(traced))(x + 1), write(x + 1))


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
def test_sparse_arguments_and_results(layout, mode):
    def f(matrix, x):
        return (matrix @ x).sin(), matrix.t() * 2

    dense, x = torch.tensor([[1.0, 0, 2], [0, 3, 4]]), torch.arange(15.0).view(3, 5)
    traced = make_fx(f, tracing_mode=mode)(dense.to_sparse(layout=layout), x)
    other = (dense + 1 if mode == "symbolic" else dense.flip(1)).to_sparse(layout=layout)
    for each in (traced, pickle.loads(pickle.dumps(traced))):
        assert_close(each(other, x), f(other, x))
    for wrong in (dense, dense.to_sparse_csc(), dense[:1].to_sparse(layout=layout)):
        with pytest.raises(RuntimeError, match="traced for"):
            traced(wrong, x)
