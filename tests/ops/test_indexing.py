"""Writes by index or mask: which elements they touch, and repeated or bad indices."""

import pytest

import rushlight as rl
from rushlight import _method_adapters
from rushlight._ops import indexing, subscripts
from rushlight.autograd import gradcheck, gradgradcheck

MASK, INDEX = rl.tensor([[True, False], [True, False]]), rl.zeros(2, 1, dtype=rl.int64)
# None sets the element at [0, 1].
WRITES = {
    "assignment": lambda x: x.__setitem__(MASK, 5.0),
    "masked_fill": lambda x: x.masked_fill_(MASK, 5.0),
    "masked_scatter": lambda x: x.masked_scatter_(MASK, rl.ones(2)),
    "scatter": lambda x: x.scatter_(1, INDEX, 5.0, reduce="multiply"),
    "scatter_reduce": lambda x: x.scatter_reduce_(1, INDEX, rl.ones(2, 1), "amax"),
    "index_reduce": lambda x: x.index_reduce_(1, INDEX[0], rl.ones(2, 1), "mean"),
    "put": lambda x: x.t().put_(INDEX[0], rl.ones(1)),
    "triu": lambda x: x.triu_(),
    "tril": lambda x: x.t().tril_(),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_made_meanwhile_to_another_element_lasts(write, monkeypatch):
    def interrupted(*arguments):
        x[0, 1] = 7
        return overwrite(*arguments)

    expected, x, overwrite = (
        rl.full((2, 2), -1.0),
        rl.full((2, 2), -1.0),
        _method_adapters.overwrite,
    )
    write(expected)
    expected[0, 1] = 7
    for module in (_method_adapters, indexing, subscripts):
        monkeypatch.setattr(module, "overwrite", interrupted)
    write(x)
    assert rl.equal(x, expected)


@pytest.mark.parametrize("reduce", ["sum", "prod", "mean", "amax", "amin"])
def test_reducing_scatter_refuses_an_index_past_the_end(reduce):
    with pytest.raises(RuntimeError, match="out of bounds"):
        rl.ones(2).scatter_reduce(0, rl.tensor([0, 2]), rl.ones(2), reduce)


def test_repeated_position_takes_a_fill_value_once():
    operands = [rl.randn(shape, dtype=rl.float64, requires_grad=True) for shape in [(3, 2), ()]]
    for check in (gradcheck, gradgradcheck):
        assert check(lambda x, s: x.index_fill(0, rl.tensor([2, -1, 2]), s), operands)
