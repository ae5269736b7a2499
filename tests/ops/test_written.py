"""An in-place operator that sets some elements leaves the others to whoever writes them."""

import pytest

import rushlight as rl
from rushlight import _method_adapters
from rushlight._ops import indexing, subscripts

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
