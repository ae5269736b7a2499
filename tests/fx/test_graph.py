import copy
import operator
import pickle

import pytest
import torch as oracle

import rushlight as torch
from rushlight import fx


def chain(library=torch):
    graph = library.fx.Graph()
    x = graph.placeholder("x")
    sine = graph.call_function(library.sin, (x,))
    total = graph.call_function(operator.add, (sine, x))
    graph.output(graph.call_method("sum", (total,), {"dim": 0}))
    return graph, x, sine, total


def names(graph):
    return [node.name for node in graph.nodes]


def edited(library):
    graph, x, sine, total = chain(library)
    with graph.inserting_after(sine):
        graph.call_method("abs", (x,))
        with graph.inserting_before(sine):
            graph.call_function(library.sin, (x,))
            cosine = graph.call_function(library.cos, (x,))
        graph.call_method("abs", (cosine,))
    assert sine.replace_all_uses_with(cosine) == [total]
    graph.erase_node(sine)
    total.prepend(cosine.next)
    graph.lint()
    return graph


def test_edits_give_pytorchs_graph():
    ours, theirs = edited(torch), edited(oracle)
    assert str(ours) == str(theirs)
    assert ours.eliminate_dead_code() and theirs.eliminate_dead_code()
    assert names(ours) == names(theirs) and len(ours.nodes) == 5
    assert not ours.eliminate_dead_code()


def test_users_follow_the_arguments():
    graph, x, sine, total = chain()
    total.args = ([x, {"key": slice(x, None)}],)
    assert not sine.users and list(x.users) == [sine, total]
    total.update_kwarg("other", sine)
    assert total.all_input_nodes == [x, sine]
    with pytest.raises(TypeError, match="cannot be changed"):
        total.args[0].append(sine)
    with pytest.raises(RuntimeError, match="still use it"):
        graph.erase_node(sine)


def test_a_loop_over_the_nodes_survives_edits():
    graph, x, sine, _ = chain()
    seen = []
    for node in graph.nodes:
        seen.append(node.name)
        if node is sine:
            node.replace_all_uses_with(x)
            graph.erase_node(node)
    assert seen == ["x", "sin", "add", "sum_1", "output"]


def test_lint_names_the_fault():
    graph, _, sine, total = chain()
    total.append(sine)
    with pytest.raises(RuntimeError, match="add uses sin before"):
        graph.lint()
    graph, _, sine, _ = chain()
    sine.args = (total,)
    with pytest.raises(RuntimeError, match="another graph"):
        graph.lint()
    with pytest.raises(ValueError, match="must be a callable"):
        graph.call_function("sin")


def test_dead_code_with_effects_stays():
    def function(x):
        x.add_(1)
        torch.nn.functional.relu(x, inplace=True)
        torch._assert(x.ndim == 1, "a vector")
        x.cos() & x
        return x

    graph = fx.symbolic_trace(function).graph
    graph.eliminate_dead_code()
    assert names(graph) == ["x", "add_", "relu", "getattr_1", "eq", "_assert", "output"]


def test_graph_copy_inlines_a_graph():
    inner, x, *_ = chain()
    outer = fx.Graph()
    doubled = fx.Proxy(outer.placeholder("y")) * 2
    outer.output(outer.graph_copy(inner, {x: doubled.node}))
    y = torch.rand(3)
    assert fx.GraphModule({}, outer)(y) == ((2 * y).sin() + 2 * y).sum()


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_long_graph_is_copied_without_recursion(copier):
    graph = fx.Graph()
    value = fx.Proxy(graph.placeholder("x"))
    for _ in range(2000):
        value = value + 1
    graph.output(value.node)
    assert fx.GraphModule({}, copier(graph))(0) == 2000
