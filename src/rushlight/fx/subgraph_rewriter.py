"""Find every occurrence of one graph in another, and put a third in its place."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rushlight.fx._names import member
from rushlight.fx._symbolic_trace import symbolic_trace
from rushlight.fx.graph_module import GraphModule
from rushlight.fx.node import Argument, Node, map_arg

Pairs = dict[Node, Argument]  # for each node of the pattern, what it matched


class Match(NamedTuple):
    """The node that matched the pattern's result, and what each of its nodes matched."""

    anchor: Node
    nodes_map: Pairs


def replace_pattern(
    gm: GraphModule, pattern: Callable[..., object], replacement: Callable[..., object]
) -> list[Match]:
    """Replace the parts of `gm` that make the calls that `pattern` makes, and return them.

    Both take the same parameters and return one value. A part is left alone if it overlaps an
    earlier one, or if something outside it uses one of its intermediate values.
    """
    old, new = (symbolic_trace(x) for x in (pattern, replacement))
    inputs, new_inputs = (x.graph.find_nodes(op="placeholder") for x in (old, new))
    (result,) = old.graph.output_node().args
    if not isinstance(result, Node) or old.graph.find_nodes(op="get_attr"):
        raise NotImplementedError("a pattern must return one value, and hold no tensor of its own")
    if result in inputs or any(not x.users for x in old.graph.nodes if x.op != "output"):
        raise ValueError("a pattern must compute its result from all its inputs and nodes")
    if len(inputs) != len(new_inputs):
        raise ValueError("the pattern and its replacement must take as many arguments")
    matches = _find(result, gm)
    for node in new.graph.nodes if matches else ():
        if node.op in ("get_attr", "call_module"):
            name, value = node.target.replace(".", "_"), member(new, node.target)
            while hasattr(gm, name):
                name += "_"
            gm._place(name, value)
            node.target = name
    replaced: Pairs = {}
    for anchor, pairs in matches:
        given = map_arg([pairs[x] for x in inputs], lambda x: replaced.get(x, x))
        with gm.graph.inserting_before(anchor):
            values = dict(zip(new_inputs, given, strict=True))
            replaced[anchor] = gm.graph.graph_copy(new.graph, values)
        anchor.replace_all_uses_with(replaced[anchor])
        for node in reversed(old.graph.nodes):
            if node.op not in ("placeholder", "output"):
                gm.graph.erase_node(pairs[node])
    gm.recompile()
    return matches


def _find(result: Node, gm: GraphModule) -> list[Match]:
    matches, taken = [], set[Node]()
    for anchor in gm.graph.nodes:
        pairs: Pairs = {}
        if _matches(result, anchor, pairs):
            inner = {found for wanted, found in pairs.items() if wanted.op != "placeholder"}
            is_closed = all(inner.issuperset(x.users) for x in inner - {anchor})
            is_one_to_one = sum(isinstance(x, Node) and x in inner for x in pairs.values()) == len(
                inner
            )
            if is_closed and is_one_to_one and taken.isdisjoint(inner):
                matches.append(Match(anchor, pairs))
                taken |= inner
    return matches


def _matches(wanted: Argument, found: Argument, pairs: Pairs) -> bool:
    if isinstance(wanted, Node):
        if wanted in pairs:
            return bool(pairs[wanted] == found)
        pairs[wanted] = found
        return wanted.op == "placeholder" or (
            isinstance(found, Node)
            and (wanted.op, wanted.target) == (found.op, found.target)
            and _matches((wanted.args, wanted.kwargs), (found.args, found.kwargs), pairs)
        )
    if type(wanted) is not type(found):
        return False
    if isinstance(wanted, dict):
        return wanted.keys() == found.keys() and all(
            _matches(wanted[key], found[key], pairs) for key in wanted
        )
    if isinstance(wanted, slice):
        wanted, found = ((x.start, x.stop, x.step) for x in (wanted, found))
    if isinstance(wanted, (tuple, list)):
        return len(wanted) == len(found) and all(
            _matches(*pair, pairs) for pair in zip(wanted, found, strict=True)
        )
    return bool(wanted == found)
