"""The `_foreach_*` functions, and the private helpers that libraries use with them."""

import importlib

import pytest
import torch

import rushlight as rl
from rushlight._ops import foreach
from rushlight.testing import assert_close
from tests.ops.oracle import assert_same


def pair(library, scale=1.0):
    return [library.tensor([0.25, 0.75]) * scale, library.tensor([[0.5]]).double() * scale]


def argument_lists(library, stem):
    others = pair(library, 0.8)
    if stem in ("add", "sub", "mul", "div", "pow", "clamp_min", "clamp_max", "maximum", "minimum"):
        return [(0.5,), ([0.5, 2],), (others,), (library.tensor(0.5),)]
    if stem in ("addcmul", "addcdiv"):
        factors = (), (2,), ([2, 3],), (library.tensor([2.0, 3.0]),)
        return [(others, pair(library, 3), *factor) for factor in factors]
    return {
        "lerp": [(others, 0.25), (others, [0.25, 2]), (others, pair(library))],
        "copy": [(others,)],
        "norm": [(), (1,), (float("inf"), library.float64)],
        "powsum": [(), (3,)],
    }.get(stem, [()])


@pytest.mark.parametrize("name", foreach.__all__)
def test_against_pytorch(name):
    def results(library):
        for arguments in argument_lists(library, name.removeprefix("_foreach_").rstrip("_")):
            tensors = pair(library)
            returned = getattr(library, name)(tensors, *arguments)
            assert returned is tensors if name.endswith("_") else type(returned) is tuple
            yield [*returned, *tensors]

    for ours, theirs in zip(results(rl), results(torch), strict=True):
        assert_same(ours, theirs, tolerance=1e-6)


def test_keywords_and_a_number_as_the_base():
    def results(library):
        tensors = pair(library)
        return [
            *library._foreach_add(tensors, tensors, alpha=2),
            *library._foreach_mul(tensors, scalar=3),
            *library._foreach_addcmul(tensors, tensors, tensors, value=3),
            *library._foreach_lerp(tensors, pair(library, 2), weight=0.5),
            *library._foreach_pow(2, tensors),
        ]

    assert_same(results(rl), results(torch))


def test_bad_lists_write_nothing():
    tensors = pair(rl)
    with pytest.raises(RuntimeError, match="lists of 2 and 1"):
        rl._foreach_add_(tensors, [1])
    with pytest.raises(RuntimeError, match="0-dim"):
        rl._foreach_mul_(tensors, rl.ones(2))
    with pytest.raises(TypeError, match="list or tuple of tensors"):
        rl._foreach_neg_([*tensors, None])
    with pytest.raises(RuntimeError, match="at least one"):
        rl._foreach_neg_([])
    assert_close(tensors, pair(rl))


def test_missing_name():
    with pytest.raises(AttributeError, match=r"does not provide 'torch\._foreach_sort'"):
        _ = rl._foreach_sort


def test_a_step_compiles():
    def step(weights, gradients):
        rl._foreach_mul_(weights, 0.5)
        rl._foreach_add_(weights, rl._foreach_sqrt(gradients), alpha=-0.1)

    fast, ours, expected = rl.compile(step, fullgraph=True), pair(rl), pair(rl)
    for scale in range(4):
        fast(ours, pair(rl, scale))
        step(expected, pair(rl, scale))
    assert_close(ours, expected)


def test_buckets():
    def round_trip(library):
        utils = library._utils
        tensors = [
            library.arange(n).to(dtype)
            for n in (1, 2, 9, 0)
            for dtype in (library.float32, library.int64)
        ]
        buckets = list(utils._take_tensors(tensors, 12))
        flat = [utils._flatten_dense_tensors(bucket) for bucket in buckets]
        parts = [
            x
            for each in zip(flat, buckets, strict=True)
            for x in utils._unflatten_dense_tensors(*each)
        ]
        return [
            *flat,
            *utils._reorder_tensors_as(parts, tensors),
            utils._element_size(library.half),
        ]

    assert_same(round_trip(rl), round_trip(torch))


def test_grouping():
    def groups(library):
        utils = importlib.import_module(f"{library.__name__}.utils._foreach_utils")
        leaders = [*pair(library), library.ones(1)]
        assert utils._has_foreach_support(leaders, leaders[0].device)
        assert "cuda" in utils._get_foreach_kernels_supported_devices()
        with pytest.raises(RuntimeError, match="dtype"):
            utils._group_tensors_by_device_and_dtype([leaders, [x.long() for x in leaders]])
        found = utils._group_tensors_by_device_and_dtype([leaders, [None] * 3, []], True)
        return {str(key): repr(group) for key, group in found.items()}

    assert groups(rl) == groups(torch)


def test_functional_holds_the_top_levels_functions():
    assert set(rl.functional.__all__) == set(torch.functional.__all__)
    assert (rl.functional.norm, rl.functional.split) == (rl.norm, rl.split)
