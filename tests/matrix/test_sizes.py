"""Every operator, recorded at some sizes and replayed at others, against eager.

Many samples share a function, to keep builds few. So one that pins a size fails its whole group.
"""

import functools
import re

import pytest

import rushlight as rl
from rushlight._compiler import tuning
from rushlight._compiler.capture.deferred import log, runner
from rushlight._compiler.capture.deferred.unbuilt import run_unbuilt
from rushlight._compiler.capture.function import compiled_behind
from rushlight.testing import assert_close
from tests.compiler.deferring import counted
from tests.compiler.replaying import body_runs
from tests.matrix.harness import is_spot, is_varying, with_gradients
from tests.matrix.resizing import RECORDED, REPLAYED, STEPS, apart, by_sixes, call, resize
from tests.matrix.test_holes import REFUSED
from tests.samples import BY_NAME, SAMPLES, TESTS_ALL, leaves

TOLERANCES = {rl.float16: 4e-3, rl.bfloat16: 3e-2, rl.float32: 1e-4, rl.complex64: 1e-4}
GROUPS = 8 if TESTS_ALL else 2
# Besides the factories, these take sizes as arguments.
TAKE_SIZES = """
    Tensor.new_zeros Tensor.new_ones Tensor.new_empty Tensor.new_full full_like Tensor.fill_
    Tensor.expand broadcast_to expand_copy Tensor.repeat tile repeat_interleave narrow topk kthvalue
    multinomial randint_like Tensor.random_ nonzero_static bincount nn.functional.one_hot
    nn.functional.layer_norm nn.functional.rms_norm native_layer_norm nn.functional.interpolate
    nn.functional.upsample nn.functional.affine_grid add sub mul div clamp masked_fill"""
# These patterns are searched for in a sample's `repr`.
PINNED = {
    "a size decides how many results there are": r"^(unbind|unsafe_split)\(|^split\(.*\], 3, 2\)",
    "it takes a step for each frame": r"ctc_loss",
    "it takes a round for each doubling of a length": r"int64\[\d.*'(prod|multiply)'",
    "it sorts by one column after another": r"^unique\(.*dim=(0|-1)",
    "lists become arrays, but for a few integers": r"^(as_)?tensor\(\[(\[1|True|1.5)",
    "no complex number is symbolic": r"^linspace\(0, 1j",
}
BY_REMAINDER = "adaptive|avg_pool|lp_pool"  # windows that fit exactly take a shorter way
NEVER_VARIED = {
    "it takes one element, or the sample has none to grow": """
        is_nonzero Tensor.item Tensor.__bool__ Tensor.__complex__ Tensor.__int__ Tensor.__float__
        Tensor.__index__ Tensor.is_sparse_csr Tensor.is_mkldnn Tensor.is_nested Tensor.is_quantized
        Tensor.is_mps Tensor.is_xla Tensor.is_xpu BoolTensor ByteTensor CharTensor ShortTensor
        IntTensor HalfTensor BFloat16Tensor DoubleTensor""",
    "one size must be a product or a function of others": """
        Tensor.resize Tensor.resize_as Tensor.view_as Tensor.reshape_as view_copy slice_scatter
        linalg.tensorinv linalg.tensorsolve nn.functional.max_unpool1d native_group_norm""",
    "the sample's preparation needs four rows": "linalg.ldl_factor linalg.ldl_factor_ex",
    "it warns that it is deprecated": "range",
}
# Their gradients take a round for each doubling of a length, so each doubling is recorded anew.
DOUBLING = {"prod", "cumprod", "logcumsumexp", "linalg.vander"}


def resized_of(sample):
    growth = by_sixes if re.search(BY_REMAINDER, repr(sample)) else apart
    return resize(sample, not sample.inputs or sample.name in TAKE_SIZES.split(), growth)


def is_pinned(sample):
    is_refused = sample.reads_values and sample.name in REFUSED
    return is_refused or re.search("|".join(PINNED.values()), repr(sample))


@functools.cache
def chosen(name):
    """An operator's samples that can be resized. In CI, only one, and one that is not pinned."""
    samples = sorted(BY_NAME[name], key=lambda each: (bool(is_pinned(each)), not is_spot(each)))
    found = filter(None, map(resized_of, samples))
    return list(found) if TESTS_ALL else [each for each in [next(found, None)] if each]


def symbolic(group):
    everything = [each for name in list(BY_NAME)[group::GROUPS] for each in chosen(name)]
    return [x for x in everything if not is_pinned(x.sample) and not x.sample.reads_values]


def outcome(sample, tensors):
    results = leaves(call(sample, tensors))
    found = [each for each in results if isinstance(each, rl.Tensor)]
    numbers = [each for each in results if isinstance(each, int)]
    found = found if sample.has_values else [rl.zeros_like(each) for each in found]
    return numbers, with_gradients(found, tensors)


def function_of(group):
    samples = [each.samples[0] for each in group]

    def run(*groups):
        return [outcome(*each) for each in zip(samples, groups, strict=True)]

    return run


def arguments(group, step, differentiates):
    def make(sample):
        requires_grad = differentiates and not (sample.mutates or sample.name in DOUBLING)
        return sample.tensors(rl, "float64", seed=step, requires_grad=requires_grad)

    return [make(each.samples[step]) for each in group]


def assert_agree_at(step, fast, run, group, differentiates):
    told = []
    for each in (fast, run):
        rl.manual_seed(0)
        args = arguments(group, step, differentiates)
        told.append(zip(each(*args), args, strict=True))
    failures = []
    for resized, actual, expected in zip(group, *told, strict=True):
        pairs = list(zip(leaves(actual), leaves(expected), strict=True))
        dtypes = {getattr(each, "dtype", None) for each, _ in pairs}
        tolerance = max(TOLERANCES.get(each, 1e-7) for each in dtypes or [None])
        try:
            for ours, theirs in pairs:
                loose = tolerance * (isinstance(theirs, rl.Tensor) and is_varying(theirs))
                assert_close(
                    ours, theirs, rtol=loose, atol=loose, equal_nan=True, check_stride=True
                )
        except AssertionError as error:
            failures.append(f"{resized.samples[step]}: {error}")
    assert not failures, "\n".join(failures)


def assert_replays_at_new_sizes(group):
    run = function_of(group)
    fast = rl.compile(run, fullgraph=True)

    def replay(*args):
        with body_runs(run) as runs:
            results = fast(*args)
        assert not runs, compiled_behind(fast).eager_calls
        return results

    for step in RECORDED:
        fast(*arguments(group, step, True))
    for step in REPLAYED:
        assert_agree_at(step, replay, run, group, True)


@pytest.mark.parametrize("group", range(GROUPS))
def test_a_replay_at_new_sizes_gives_what_eager_gives(group):
    assert_replays_at_new_sizes(symbolic(group))


def test_samples_that_read_values_replay_at_new_sizes():
    group = [x for name in BY_NAME for x in chosen(name) if x.sample.reads_values]
    assert_replays_at_new_sizes([each for each in group if not is_pinned(each.sample)])


@pytest.mark.parametrize("group", range(GROUPS))
def test_deferred_work_at_new_sizes_runs_as_built_code(group, monkeypatch):
    """It sees only numbers, so it may take a coincidence for a rule, and must then build again."""
    samples, ways = symbolic(group), set()
    run = function_of(samples)

    def interpreted(segment, live):
        if log.extent(segment.calls)[0] > 1:  # a lone call is never built
            ways.add("eager")
        run_unbuilt(segment, live)

    def deferred(*args):
        ways.clear()
        with counted(forgets=False) as accounts:
            results = run(*args)
        ways.update(accounts.segments.keys() - {"eager"})
        return results

    monkeypatch.setattr(runner, "run_unbuilt", interpreted)
    monkeypatch.setattr(
        tuning, "MAX_BUILT_SEGMENTS", 1024
    )  # each call that can fail ends a segment
    rl.compiler.reset()
    for step in STEPS:
        assert_agree_at(step, deferred, run, samples, False)
        if ways == {"built"}:
            break
    assert ways == {"built"}


@pytest.mark.parametrize("reason", PINNED)
def test_a_sample_that_pins_a_size_is_recorded_anew(reason):
    samples = [each for each in SAMPLES if re.search(PINNED[reason], repr(each))]
    group = list(filter(None, map(resized_of, samples)))
    assert group
    for resized in group if TESTS_ALL else group[:1]:
        run = function_of([resized])
        fast = rl.compile(run, fullgraph=True)
        for step in (0, 0, 0, 1, 1, 0):
            assert_agree_at(step, fast, run, [resized], False)
        replays = compiled_behind(fast).replays
        assert_agree_at(STEPS[-1], fast, run, [resized], False)
        assert 0 < replays == compiled_behind(fast).replays, resized


def test_every_other_operator_takes_part():
    never = {name for name in BY_NAME if not chosen(name)}
    assert never == set(" ".join(NEVER_VARIED.values()).split())
