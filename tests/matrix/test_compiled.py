"""Every operator, replayed against eager. Many samples share a function, to keep builds few."""

import itertools

import pytest

import rushlight as rl
from rushlight.testing import assert_close
from tests.compiler.deferring import counted
from tests.compiler.replaying import replayed
from tests.matrix.harness import (
    as_function,
    assert_agree,
    assert_refuses,
    in_groups,
    needs_the_cpu,
    of_varying,
    refusal,
    with_gradients,
)
from tests.samples import SAMPLES, SPOT_SAMPLES, leaves

TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5, "complex64": 2e-5}
CHECKS = [
    *in_groups(SAMPLES, "float32", "contiguous", False),
    *in_groups(SAMPLES, "float64", "permuted", True),
    *in_groups(SAMPLES, "int64", "gapped", False),
    *in_groups(SAMPLES, "uint8", "contiguous", False),
    *in_groups(SAMPLES, "bool", "permuted", False),
    *in_groups(SAMPLES, "bfloat16", "gapped", False),
    *in_groups(SPOT_SAMPLES, "complex64", "contiguous", True),
]


def outcome(sample, tensors, differentiates):
    results = [each for each in leaves(sample.call(rl, *tensors)) if isinstance(each, rl.Tensor)]
    return with_gradients(results, tensors) if differentiates else results


def compiled_once(function):
    return rl.compile(function, fullgraph=True)


def deferred_once(function):
    return counted(forgets=False)(function)


def deferred_until_built(run, make_args):
    def fast(*args):
        with counted(forgets=False) as accounts:
            results = run(*args)
        return results if accounts.segments["built"] else None

    rl.compiler.reset()
    for _ in range(3):
        fast(*make_args())
    return fast


@pytest.mark.parametrize(("dtype", "layout", "differentiates", "group"), CHECKS)
def test_replay_gives_what_eager_gives(dtype, layout, differentiates, group):
    assert_all_agree(compiled_once, replayed, group, dtype, layout, differentiates)


@pytest.mark.parametrize("group", in_groups(SAMPLES))
@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.filterwarnings("ignore:range")
def test_deferred_gives_what_eager_gives(group, dtype):
    assert_all_agree(
        deferred_once, deferred_until_built, group, dtype, "contiguous", differentiates=False
    )


def assert_all_agree(wrap, speed_up, group, dtype, layout, differentiates):
    def make(sample, seed):
        return sample.tensors(rl, dtype, layout, seed, differentiates and not sample.mutates)

    samples = []
    for sample in group:
        if dtype in sample.dtypes and sample.has_values and not sample.reads_values:
            if error := refusal(sample, dtype, layout):
                assert_refuses(error, wrap(as_function(sample)), make(sample, 0), sample)
            else:
                samples.append(sample)

    def run(*groups):
        return [outcome(*each, differentiates) for each in zip(samples, groups, strict=True)]

    seeds = itertools.count()

    def make_args(seed=None):
        seed = next(seeds) if seed is None else seed
        return [make(sample, seed) for sample in samples]

    fast, told = speed_up(run, make_args), []
    for each in (fast, run):
        rl.manual_seed(0)
        args = make_args(5)
        told.append(zip(each(*args), args, strict=True))
    tolerance = TOLERANCES.get(dtype, 1e-9)
    for sample, actual, expected in zip(samples, *told, strict=True):
        for ours, theirs in zip(leaves(actual), leaves(expected), strict=True):
            loose = max(tolerance, TOLERANCES.get(str(ours.dtype)[6:], 0))
            loose *= ours.is_floating_point() or ours.is_complex()
            assert_close(
                ours, theirs, rtol=loose, atol=loose, equal_nan=True, check_stride=True,
                msg=lambda message, sample=sample: f"{sample}: {message}",
            )  # fmt: skip


@pytest.mark.parametrize("group", in_groups(SPOT_SAMPLES))
def test_batched_forward_mode_replays_on_a_gpu_with_cpu_scalars(group, gpus):
    def make(sample, seed):
        tensors = sample.tensors(rl, "float64", seed=seed)
        mixed = [each.cuda(1) if each.ndim else each for each in tensors]
        try:
            as_function(sample)(*mixed)
        except RuntimeError as error:
            assert "device" in str(error), sample
            return [each.cuda(1) for each in tensors]
        return mixed

    def pushed(sample, tensors):
        function, values = of_varying(as_function(sample), tensors)
        tangents = [rl.stack([each.cos(), each.sin()]) for each in values]
        return rl.vmap(lambda *row: rl.func.jvp(function, values, row)[1])(*tangents)

    def has_a_tangent(sample):
        function, values = of_varying(as_function(sample), sample.tensors(rl, "float64"))
        return values and function(*values)

    samples = [
        sample
        for sample in group
        if not (sample.reads_values or sample.is_random or needs_the_cpu(sample))
        if has_a_tangent(sample)
    ]

    def run(*groups):
        return [pushed(*each) for each in zip(samples, groups, strict=True)]

    fast = replayed(run, lambda: [make(sample, 0) for sample in samples])
    args = [make(sample, 1) for sample in samples]
    for actual, expected in zip(fast(*args), run(*args), strict=True):
        assert_agree(actual, expected)
