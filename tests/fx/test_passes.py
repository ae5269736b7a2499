"""What runs or rewrites graphs."""

import pytest
import torch as oracle
from torch.fx.passes.shape_prop import ShapeProp as TheirShapeProp

import rushlight as torch
from rushlight import fx, nn
from rushlight.testing import assert_close


def test_an_interpreter_runs_the_graph_or_a_part_of_it():
    traced, x = fx.symbolic_trace(lambda x, k=2: [x.sin() * k]), torch.rand(2)
    assert_close(fx.Interpreter(traced).run(x), [2 * x.sin()])
    (sine,) = traced.graph.find_nodes(op="call_method")
    assert fx.Interpreter(traced).run(None, 3, initial_env={sine: 5}) == [15]
    with pytest.raises(RuntimeError, match="'x' was not given"):
        fx.Interpreter(traced).run()


def test_a_transformer_makes_another_graph():
    class Smooth(fx.Transformer):
        def call_module(self, target, args, kwargs):
            if isinstance(self.fetch_attr(target), nn.ReLU):
                return args[0] * torch.sigmoid(*args)
            return super().call_module(target, args, kwargs)

    model, x = nn.Sequential(nn.Linear(2, 2), nn.ReLU()), torch.rand(2)
    assert_close(Smooth(fx.symbolic_trace(model)).transform()(x), nn.functional.silu(model[0](x)))


def test_shape_prop_notes_what_pytorchs_does():
    def noted(library, shape_prop):
        traced = library.fx.symbolic_trace(lambda x: x.t().max(0)[1] + x.size(0))
        shape_prop(traced).propagate(library.ones(2, 3))
        return [str(x.meta.get("tensor_meta")) for x in traced.graph.nodes if x.name != "max_1"]

    assert noted(torch, fx.passes.shape_prop.ShapeProp) == noted(oracle, TheirShapeProp)


def test_replace_pattern_leaves_a_part_whose_inner_value_is_used():
    def function(x):
        shared = x.exp()
        return (
            ((x.exp() + 1).log().exp() + 1).log()
            + (shared + 1).log() * shared
            + (x.exp() + 2).log()
        )

    traced, x = fx.symbolic_trace(function), torch.rand(3)
    matches = fx.replace_pattern(
        traced, lambda y: (y.exp() + 1).log(), lambda y: nn.functional.softplus(y) * torch.ones(1)
    )
    assert len(matches) == traced.code.count("softplus(") == 2
    traced.graph.lint()
    assert_close(traced(x), function(x))
