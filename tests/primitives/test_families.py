"""A definition that lacks a rule, or whose rule does not fit it, fails at once."""

import numpy as np
import pytest

import rushlight as rl
from rushlight._primitives import copies
from rushlight._primitives.batching import along, shaped_by
from rushlight._primitives.families import General, Pointwise, ViewOf
from rushlight._primitives.multiple_results import MultipleResults

RULES = {
    "spec": lambda x, axis: x.fresh(),
    "compute": np.cumsum,
    "derivatives": [lambda g, axis: g.flip(axis).cumsum(axis).flip(axis)],
    "batch": along("axis"),
}
families = pytest.mark.parametrize("family", [General, MultipleResults])


@families
@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ("spec", "spec"),
        ("compute", "kernel|compute"),
        ("derivatives", "derivatives"),
        ("batch", "batch"),
    ],
)
def test_every_rule_is_needed(family, missing, message):
    rules = {name: rule for name, rule in RULES.items() if name != missing}
    with pytest.raises(TypeError, match=message):
        family("example", "x; axis", **rules)


@families
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"batch": None}, "no batching rule"),
        ({"batch": along("dim")}, r"batching rule of example\w* names \['dim'\]"),
        ({"batch": shaped_by("x")}, r"names \['x'\]"),
        ({"derivatives": []}, "one derivative, or None, for each operand"),
        ({"derivatives": [lambda g, dim: g]}, r"asks for \['dim'\]"),
    ],
)
def test_a_rule_must_fit_the_signature(family, change, message):
    with pytest.raises(TypeError, match=message):
        family("example", "x; axis", **RULES | change)


@families
def test_a_name_is_defined_once(family):
    family("example", "x; axis", **RULES)
    with pytest.raises(TypeError, match="defined twice"):
        family("example", "x; axis", **RULES)


def test_a_view_needs_its_parameters_for_a_batch():
    with pytest.raises(TypeError, match="batched"):
        ViewOf("example", "", layout=lambda x: (x, 0), transpose=lambda g: g)


def test_a_pointwise_primitive_needs_a_derivative_for_each_operand():
    with pytest.raises(TypeError, match="one derivative"):
        Pointwise("example", "x, y", np.add, lambda g: g)


def test_a_lowering_may_assemble_a_piece_without_elements(monkeypatch):
    def lower(b, plan, x, dims):
        head, tail = x.laid((0,), x.strides), x
        places = (b.place(0, each.shape, (1,), x.dtype) for each in (head, tail))
        return b.assemble(list(zip((head, tail), places, strict=True)), x.shape[0], False)

    monkeypatch.setattr(copies.flip, "lower", lower)
    fast = rl.compile(lambda x: x.flip(0) + 1, fullgraph=True)
    assert [fast(rl.ones(3)).tolist() for _ in range(4)] == [[2, 2, 2]] * 4
