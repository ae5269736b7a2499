"""Real tensors against fake ones, the CPU and PyTorch on CUDA, for every mix of devices."""

import itertools
import re

import pytest

import rushlight as rl
from rushlight._core.tensor import storage_of
from rushlight._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from tests.matrix import cuda_rules
from tests.matrix.cuda_rules import with_several_tensors
from tests.matrix.harness import (
    REFUSALS,
    as_function,
    assert_agree,
    check_samples,
    every_operator,
    is_varying,
    needs_the_cpu,
    of_varying,
    two_gradients,
)
from tests.samples import BY_NAME, leaves

pytestmark = [pytest.mark.usefixtures("gpus"), pytest.mark.filterwarnings("ignore:.*broadcasts")]
DEVICES = ("cpu", "cuda:0", "cuda:1")


def described(sample, tensors):
    """All that a fake tensor knows of a call's results and arguments, or the type of its error."""
    try:
        results = [x for x in leaves(sample.call(rl, *tensors)) if isinstance(x, rl.Tensor)]
    except REFUSALS as error:
        return type(error)
    everything = [*results, *tensors]
    aliasing = [[storage_of(x) is storage_of(y) for y in tensors] for x in results]
    fields = [(x._spec_, x.storage_offset(), x.requires_grad) for x in everything]
    return fields, aliasing, [x._version for x in tensors]


def faked(mode, tensors):
    return [mode.from_tensor(each) for each in tensors]


@every_operator
def test_fake_results_and_gradients_are_described_like_real_ones(name):
    def check(sample, dtype):
        for layout in ("contiguous", "permuted", "gapped"):
            tensors = sample.tensors(rl, dtype, layout, requires_grad=not sample.mutates)
            with FakeTensorMode() as mode:
                fake = described(sample, faked(mode, tensors))
            assert fake == described(sample, tensors)
        function, values = of_varying(as_function(sample), tensors := sample.tensors(rl, dtype))
        if values:
            expected = two_gradients(function, values)
            with FakeTensorMode() as mode:
                gradients = two_gradients(*of_varying(as_function(sample), faked(mode, tensors)))
            assert all(isinstance(each, FakeTensor) for each in gradients)
            assert [x._spec_ for x in gradients] == [x._spec_ for x in expected]
        if tensors:  # a fake stays one after its mode exits, and so must whatever it meets
            results = as_function(sample)(*faked(FakeTensorMode(), tensors))
            assert all(isinstance(each, FakeTensor) for each in results)

    dtypes = ("float64", "complex128", "int64")
    check_samples(check, name, dtypes, where=lambda sample: not sample.reads_values)


@every_operator
def test_everything_stays_on_the_device_of_the_arguments(name):
    def check(sample, dtype):
        function, tensors = as_function(sample), sample.tensors(rl, dtype)
        moved = [each.cuda(1) for each in tensors]
        expected = function(*tensors)
        with rl.device("meta"):  # a helper made on the default device would spoil the results
            results = function(*moved)
        is_moving = any(part in name for part in ("cpu", "cuda", "Tensor.to", "Tensor.type"))
        assert is_moving or all(each.device == rl.device("cuda:1") for each in results)
        assert_agree([each.cpu() for each in results], expected)
        if any(map(is_varying, tensors)):
            with rl.device("meta"):
                gradients = two_gradients(*of_varying(function, moved))
            assert_agree(
                [x.cpu() for x in gradients], two_gradients(*of_varying(function, tensors))
            )

    check_samples(check, name, where=lambda sample: sample.inputs and not needs_the_cpu(sample))


def mixes(sample):
    """The arguments on the CPU, with any of them cut down to 0 dimensions, and devices for them."""
    tensors, count = sample.tensors(rl, "float64"), min(len(sample.inputs), 3)
    for is_scalar in itertools.product((False, True), repeat=count):
        if any(cut and not (x.ndim and x.numel()) for x, cut in zip(tensors, is_scalar)):  # noqa: B905
            continue
        pairs = itertools.zip_longest(tensors, is_scalar)
        shaped = [x.flatten()[0].clone() if cut else x for x, cut in pairs]
        outcome = described(sample, [x.clone() for x in shaped])
        assert any(is_scalar) or not isinstance(outcome, type), "only a cut may spoil a sample"
        # Cut down, a call may come to read values, as a 0-dim index does to give a view.
        reads = any(is_scalar) and described_fake(sample, shaped, ["cpu"] * len(shaped)) != outcome
        if not isinstance(outcome, type) and (sample.reads_values or not reads):
            for devices in itertools.product(DEVICES, repeat=count):
                yield shaped, [*devices, *[devices[-1]] * (len(tensors) - count)]


def placed(tensors, devices):
    return [each.to(device, copy=True) for each, device in zip(tensors, devices, strict=True)]


def described_fake(sample, tensors, devices):
    with FakeTensorMode() as mode:
        return described(sample, placed(faked(mode, tensors), devices))


@pytest.mark.parametrize("name", [name for name in BY_NAME if with_several_tensors(name)])
def test_every_mix_of_devices_is_refused_or_right(name):
    def check(sample, dtype):
        function = as_function(sample)
        for tensors, devices in mixes(sample):
            outcome = described(sample, placed(tensors, devices))
            assert sample.reads_values or described_fake(sample, tensors, devices) == outcome, (
                devices
            )
            if isinstance(outcome, type):
                assert len(set(devices)) > 1 or needs_the_cpu(sample)
                with pytest.raises(RuntimeError, match="device"):
                    function(*placed(tensors, devices))
                continue
            mixed = placed(tensors, devices)
            assert_agree([each.cpu() for each in function(*mixed)], function(*tensors))
            if len(set(devices)) > 1 and not (sample.reads_values or sample.is_random):
                batches = rl.vmap(function)(*(rl.stack([each, each]) for each in mixed))
                assert_agree([each[1] for each in batches], function(*mixed))
            if len(set(devices)) > 1 and any(map(is_varying, tensors)):
                partial, values = of_varying(function, mixed)
                gradients = two_gradients(partial, values)
                assert [x.device for x in gradients] == [x.device for x in values] * 2
                expected = two_gradients(*of_varying(function, tensors))
                assert_agree([each.cpu() for each in gradients], expected)

    chosen = list(map(id, with_several_tensors(name)))
    check_samples(check, name, ["float64"], where=lambda sample: id(sample) in chosen)


WITH_A_CPU_SCALAR = ".*s.*"
# The samples and cases that differ from PyTorch on CUDA on purpose, as patterns, and why.
EXCEPTIONS = [
    (
        r"nn\.functional\.((mse|l1|huber|\w*margin\w*|hinge_embedding|\w+_nll)_loss|kl_div)\(",
        WITH_A_CPU_SCALAR,
        "a loss takes no CPU scalar; PyTorch lets one by where it happens to do plain arithmetic",
    ),
    (r"nn\.functional\.binary_cross_entropy\(", "SSs", "the same, for a 0-dim input"),
    (r"nn\.functional\.binary_cross_entropy_with_logits\(", "sS.?", "the same, for its input"),
    (r"cov\(", "S.?s.?", "the same, for the weights of a single observation"),
    (r"nn\.functional\.linear\(", "TTs", "PyTorch takes this bias only where it adds it apart"),
    (r"nn\.functional\.conv_tbc\(", "TTt|ttT", "PyTorch copies the bias; no other convolution"),
    (r"index_put\(.*bool", ".[sS].", "PyTorch mishandles a 0-dim mask, on the CPU too"),
    (r"histogram(dd)?\(", "TT|SS", "PyTorch has no kernel for CUDA"),
    (r"linalg\.lstsq\(.*gelss", "TT", "PyTorch has only the driver 'gels' for CUDA"),
]


def test_simulated_gpus_accept_and_reject_what_pytorch_on_cuda_does():
    samples = {repr(x): x for name in BY_NAME for x in with_several_tensors(name)}
    record, differences, used = cuda_rules.read(), [], set()
    assert record.keys() <= samples.keys(), "record a changed sample again, or delete its line"
    for call, expected in record.items():
        found = cuda_rules.outcomes(rl, samples[call])
        for case in expected.keys() & found.keys():  # those that both take on the CPU
            if found[case] != expected[case]:
                reasons = [
                    x for x in EXCEPTIONS if re.match(x[0], call) and re.fullmatch(x[1], case)
                ]
                used.update(reasons)
                if not reasons:
                    differences.append(f"{call} {case}: {found[case]}, not {expected[case]}")
        assert expected.keys() & found.keys() or not expected, call
    assert not differences
    assert used == set(EXCEPTIONS)
