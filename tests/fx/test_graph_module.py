import copy
import inspect
import io
import math
import pickle
from pathlib import Path

import pytest
import torch as oracle

import rushlight as torch
from rushlight import fx, nn
from rushlight.testing import assert_close


def model(library=torch):
    class Model(library.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = library.nn.Sequential(library.nn.Linear(2, 2), library.nn.Tanh())
            self.register_buffer("shift", library.tensor([1.0, 2.0]))
            for each in self.parameters():
                library.nn.init.constant_(each, 0.25)

        def forward(self, x):
            y = library.nn.functional.gelu(self.layers(x) + self.shift).clamp(max=math.inf)
            return library.linalg.norm(y.to(library.device("cpu"))[:, :2]) / math.sqrt(x.shape[0])

    return Model()


def saved_and_loaded(module, library=torch):
    library.save(module, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize(
    "copier", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), saved_and_loaded]
)
def test_a_copy_has_its_own_graph_and_parameters(copier):
    traced, x = fx.symbolic_trace(model()).eval(), torch.rand(3, 2)
    other = copier(traced)
    assert (other.code, type(other).__name__, other.training) == (traced.code, "Model", False)
    assert other.graph.owning_module is other and traced.graph.owning_module is traced
    assert_close(other(x), traced(x))
    other.shift.zero_()
    other.graph.output_node().args = (None,)
    other.recompile()
    assert other(x) is None
    assert_close(traced(x), model()(x))


def test_a_scripted_one_is_copied_and_saved():
    scripted, x = torch.jit.script(fx.symbolic_trace(model())), torch.rand(3, 2)
    assert_close(saved_and_loaded(copy.deepcopy(scripted))(x), model()(x))


def test_one_that_pytorch_saved_loads():
    loaded, x = saved_and_loaded(oracle.fx.symbolic_trace(model(oracle)), oracle), torch.rand(3, 2)
    assert isinstance(loaded, fx.GraphModule)
    assert_close(loaded.double()(x.double()), model().double()(x.double()))


def test_one_that_this_library_saved_loads():
    path, x = Path(__file__).with_name("graph_module.pt"), torch.rand(3, 2)
    assert_close(torch.load(path, weights_only=False)(x), model()(x))
    with pytest.raises(pickle.UnpicklingError):
        torch.load(path)


def test_text_in_a_graph_stays_text():
    text = "a'\"\n); 1 / 0 #"
    graph, root = fx.Graph(), nn.Module()
    root.add_module(text, nn.Identity())
    x = graph.call_module(text, (graph.placeholder(text),))
    x.name = text
    graph.output(graph.call_function(dict, (), {text: (x, text)}))
    assert fx.GraphModule(root, graph, text)(1) == {text: (1, text)}


def test_forward_shows_its_source():
    traced = fx.symbolic_trace(lambda x: torch.sin(x)[1:] + x.shape[0])
    assert inspect.getsource(traced.forward) == traced.code
    assert "sin = torch.sin(x)\n    getitem = sin[1:];  sin = None" in traced.code


def test_children_are_added_and_removed_by_path():
    traced = fx.symbolic_trace(model())
    assert traced.add_submodule("a.b", nn.ReLU()) and not traced.delete_submodule("a.c")
    traced.delete_all_unused_submodules()
    assert [name for name, _ in traced.named_modules()] == ["", "layers", "layers.0", "layers.1"]
    traced.delete_submodule("layers.1")
    with pytest.raises(RuntimeError, match="layers_1 has no target"):
        traced.graph.lint()


def test_it_compiles_and_a_new_forward_is_noticed():
    traced, x = fx.symbolic_trace(model()), torch.rand(3, 2)
    compiled = torch.compile(traced, fullgraph=True)
    for _ in range(4):
        assert_close(compiled(x), model()(x))
    assert ", 2 replayed" in torch.explain(compiled)
    with torch.no_grad():
        traced.shift.add_(1)
    traced.graph.find_nodes(op="call_function", target=math.sqrt)[0].target = float
    traced.recompile()
    assert_close(compiled(x), traced(x))


def test_guards_leave_the_graph_alone():
    traced, x = fx.symbolic_trace(model()), torch.rand(3, 2)
    traced.graph.output_node().meta["unguardable"] = iter(())
    compiled = torch.compile(lambda x: vars(traced) and traced(x), fullgraph=True)
    for _ in range(3):
        assert_close(compiled(x), model()(x))


def test_it_is_deferred():
    traced, x = fx.symbolic_trace(model()), torch.rand(3, 2)
    with torch.deferred():
        values = [traced(x).item() for _ in range(4)]
    assert values == pytest.approx([model()(x).item()] * 4)
