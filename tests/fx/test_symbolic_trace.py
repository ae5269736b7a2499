import collections
import math
import threading

import pytest
import torch as oracle

import rushlight as torch
from rushlight import fx, nn
from rushlight.testing import assert_close

Pair = collections.namedtuple("Pair", "first second")


@fx.wrap
def magnitude(x):
    return x if x.sum() > 0 else -x


fx.wrap("len")


def network(library):
    class Block(library.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = library.nn.Sequential(library.nn.Linear(3, 3), library.nn.Tanh())
            self.gain = library.nn.Parameter(library.rand(3))
            self.register_buffer("shift", library.rand(3))

        def forward(self, x, scale=2):
            rows, columns = x.shape
            y = self.layers(x) * self.gain + self.shift - library.ones(3) / math.sqrt(columns)
            y += library.zeros((rows, 1)) + library.arange(columns)
            y = library.nn.functional.gelu(library.cat([y, x], 1)[..., 1:, None])
            return {"y": 1 - y.sum(dim=0) * scale, "product": library.einsum("ij,ij", (x, x))}

    return library.nn.Sequential(collections.OrderedDict(block=Block()))


def test_a_module_gives_pytorchs_nodes_and_its_own_values():
    model = network(torch)
    ours, theirs = fx.symbolic_trace(model), oracle.fx.symbolic_trace(network(oracle))
    first, second = (
        [(x.op, x.name, list(map(str, x.all_input_nodes))) for x in each.graph.nodes]
        for each in (ours, theirs)
    )
    assert first == second
    assert list(ours.state_dict()) == list(theirs.state_dict())
    x = torch.rand(5, 3)
    assert_close(ours(x), model(x))
    assert ours.block.gain is model.block.gain


def test_every_kind_of_parameter():
    def function(input, /, torch=2, *rest, key, **more):
        return Pair((-2) ** input * torch + rest[0], key + more["last"])

    assert fx.symbolic_trace(function)(2, 3, 4, key=5, last=6) == Pair(16, 11)
    assert fx.symbolic_trace(lambda a=1, *, b: a - b)(b=3) == -2


def test_wrapped_functions_are_single_nodes_also_when_traced_again():
    traced = fx.symbolic_trace(fx.symbolic_trace(lambda x: magnitude(x) * len(x)))
    assert [x.target for x in traced.graph.nodes][1:3] == [magnitude, len]
    assert traced(-torch.ones(2)).tolist() == [2, 2]


def test_a_custom_function_keeps_its_derivative():
    class Reverse(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, gradient: -gradient)

    traced = fx.symbolic_trace(fx.symbolic_trace(lambda x: 2 * Reverse.apply(x)))
    x = torch.ones((), requires_grad=True)
    assert torch.autograd.grad(traced(x), x)[0] == -2


def test_concrete_args_are_fixed_and_checked():
    def function(x, flag, table):
        return x + table["a"] * table["b"] if flag else x

    traced = fx.symbolic_trace(function, {"flag": True, "table": {"a": fx.PH, "b": 3}})
    assert traced(1, True, {"a": 2, "b": 3}) == 7
    with pytest.raises(AssertionError, match="flag = True"):
        traced(1, False, {"a": 2, "b": 3})
    with pytest.raises(RuntimeError, match="not parameters"):
        fx.symbolic_trace(function, {"absent": 1})


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, fx.proxy.TraceError, "control flow depends on gt"),
        (lambda x: [each for each in x], fx.proxy.TraceError, "iterated"),  # noqa: C416
        (lambda x: nn.ReLU()(x), NameError, "no part of what is traced"),
        (lambda x: x + object(), NotImplementedError, "type object"),
    ],
)
def test_a_failed_trace_says_why_and_leaves_nothing_behind(function, error, message):
    before = nn.Module.__call__, nn.Module.__getattr__, math.sqrt, magnitude
    with pytest.raises(error, match=message):
        fx.symbolic_trace(function)
    assert before == (nn.Module.__call__, nn.Module.__getattr__, math.sqrt, magnitude)
    assert "len" not in globals()


def test_a_tracer_chooses_its_leaves():
    class Through(fx.Tracer):
        def is_leaf_module(self, m, module_qualified_name):
            return False

    model, x = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.LayerNorm(2)), torch.rand(3, 2)
    graph = Through().trace(model)
    assert not graph.find_nodes(op="call_module")
    assert_close(fx.GraphModule(model, graph)(x), model(x))


def test_a_tracer_with_a_trace_of_its_own():
    parts = fx._symbolic_trace

    class Own(fx.Tracer):
        def trace(self, root):
            self.root, self.graph = root, fx.Graph()
            function, args = self.create_args_for_root(type(root).forward, True)

            def call(module, *args):
                return self.call_module(module, parts._orig_module_call.__get__(module), args, {})

            with parts._Patcher() as patcher:
                patcher.patch_method(nn.Module, "__call__", call)
                self.graph.output(self.create_arg(function(*args)))
            return self.graph

    model, x = nn.Sequential(nn.Sequential(nn.Linear(2, 2)), nn.Tanh()), torch.rand(2)
    graph = Own().trace(model)
    assert [node.target for node in graph.find_nodes(op="call_module")] == ["0.0", "1"]
    assert_close(fx.GraphModule(model, graph)(x), model(x))


def test_other_threads_run_modules_as_ever():
    layer, results = nn.Linear(1, 1), []

    def function(x):
        thread = threading.Thread(target=lambda: results.append(layer(torch.ones(1))))
        thread.start()
        thread.join()
        return x

    fx.symbolic_trace(function)
    assert_close(results, [layer(torch.ones(1))])
