"""The samples that read values, so that they cannot be batched or faked, each with its reason.

Some replay all the same, since a replay can check a truth and read a size. The rest are refused.
"""

import pytest

import rushlight as rl
from rushlight.testing import assert_close
from tests.compiler.deferring import counted
from tests.compiler.replaying import body_runs, replayed
from tests.samples import SAMPLES, leaves

REASONS = {
    "the shape of the result depends on values": """
        Tensor.__getitem__ masked_select nonzero where unique unique_consecutive tensor_split
        repeat_interleave nn.functional.one_hot""",
    "the result is a Python value": """
        allclose equal Tensor.tolist Tensor.item Tensor.__repr__ Tensor.__bool__ Tensor.__complex__
        Tensor.__int__ Tensor.__float__ Tensor.__index__ Tensor.__contains__""",
}
REFUSED = """
    tensor_split Tensor.tolist Tensor.item Tensor.__repr__ Tensor.__complex__ Tensor.__int__
    Tensor.__float__""".split()  # noqa: SIM905
HOLES = [sample for sample in SAMPLES if sample.reads_values]
REPLAYED = [sample for sample in HOLES if sample.name not in REFUSED]
SIZES_READ = {
    "argwhere": lambda x: x.argwhere(),
    "Tensor.__getitem__": lambda x: (x[x > 2], x[:, x[0] > 0]),
    "masked_select": lambda x: x.masked_select(x > 2),
    "nonzero": lambda x: x.nonzero(as_tuple=True),
    "where": lambda x: rl.where(x > 2),
    "unique": lambda x: (x.unique(True, True, True), x.unique(True, True, True, 1)),
    "unique_consecutive": lambda x: x.unique_consecutive(True, True),
    "repeat_interleave": lambda x: x[0].repeat_interleave(x[1]),
    "nn.functional.one_hot": lambda x: rl.nn.functional.one_hot(x),
    "bincount": lambda x: x[0].bincount(x[1].double()),
}
TRUTHS_READ = {
    "is_nonzero": lambda x: x[0].is_nonzero(),
    "allclose": lambda x: x.allclose(x * 2),
    "equal": lambda x: x.equal(x * 2),
    "Tensor.__bool__": lambda x: bool(x[0]),
    "Tensor.__index__": lambda x: (False, True)[x[0].sign().long()],
    "Tensor.__contains__": lambda x: 0 in x,
    "linalg.lstsq": lambda x: len(rl.linalg.lstsq(x[:, None], x[:, None], driver="gelss")[1]),
}


def test_every_hole_has_a_reason():
    assert {each.name for each in HOLES if each.reads_values is True} <= set(
        " ".join(REASONS.values()).split()
    )
    assert {each.name for each in HOLES} == {*REFUSED, *SIZES_READ, *TRUTHS_READ}


@pytest.mark.parametrize("sample", [each for each in HOLES if each.name in REFUSED], ids=repr)
def test_a_number_that_python_takes_is_refused(sample):
    fast = rl.compile(lambda *tensors: sample.call(rl, *tensors), fullgraph=True)
    with pytest.raises(RuntimeError, match="reads a tensor's values"):
        for _ in range(6):
            fast(*sample.tensors(rl))


def replayed_results(function, calls):
    """The results of those calls that ran no Python. Every call must agree with eager."""
    fast, results = rl.compile(function, fullgraph=True), []
    for args in calls:
        with body_runs(function) as runs:
            result = fast(*args)
        assert_close(result, function(*args))
        results += [] if runs else [result]
    return results


def test_the_other_samples_replay():
    def run(*groups):
        return [each.call(rl, *tensors) for each, tensors in zip(REPLAYED, groups, strict=True)]

    assert replayed_results(run, ([each.tensors(rl) for each in REPLAYED] for _ in range(4)))


def test_replays_follow_sizes_that_depend_on_values():
    def run(x):
        return {name: function(x) for name, function in SIZES_READ.items()}

    rl.manual_seed(0)
    results = replayed_results(run, ([rl.randint(high, (2, 24))] for high in range(5, 13)))
    assert len(results) >= 5
    for name in SIZES_READ:
        assert len({repr([x.shape for x in leaves(each[name])]) for each in results}) > 1, name


@pytest.mark.parametrize("name", TRUTHS_READ)
def test_replays_follow_a_truth_both_ways(name):
    def run(x):
        return TRUTHS_READ[name](x)

    calls = ([rl.full((3,), float(step % 2 * step))] for step in range(10))
    assert set(replayed_results(run, calls)) == {False, True}


@pytest.mark.parametrize("function", [rl.bincount, rl.repeat_interleave])
def test_negative_counts_are_refused_at_once_when_deferred_and_when_replayed(function):
    def run(counts):
        return function(counts)

    fast, negative = replayed(run, lambda: [rl.tensor([3, 1])]), rl.tensor([5, -1])
    with pytest.raises(RuntimeError, match="negative"):
        fast(negative)
    with counted(), pytest.raises(RuntimeError, match="negative"):
        run(negative)
