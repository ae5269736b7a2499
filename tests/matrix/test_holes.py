"""The samples that cannot be batched, faked or compiled, each with its reason."""

import pytest

import rushlight as rl
from tests.samples import SAMPLES

REASONS = {
    "the shape of the result depends on values": """
        Tensor.__getitem__ masked_select nonzero where unique unique_consecutive tensor_split
        repeat_interleave nn.functional.one_hot""",
    "the result is a Python value": """
        allclose equal Tensor.tolist Tensor.item Tensor.__repr__ Tensor.__bool__ Tensor.__complex__
        Tensor.__int__ Tensor.__float__ Tensor.__index__ Tensor.__contains__""",
}
HOLES = [sample for sample in SAMPLES if sample.reads_values]


def test_every_hole_has_a_reason():
    assert {each.name for each in HOLES if each.reads_values is True} <= set(
        " ".join(REASONS.values()).split()
    )


@pytest.mark.parametrize("sample", HOLES, ids=repr)
def test_every_hole_is_real_and_is_refused(sample):
    fast = rl.compile(lambda *tensors: sample.call(rl, *tensors), fullgraph=True)
    with pytest.raises(RuntimeError, match="reads a tensor's values"):
        for _ in range(6):
            fast(*sample.tensors(rl))
