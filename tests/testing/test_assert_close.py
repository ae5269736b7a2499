import math

import numpy as np
import pytest
import torch

import rushlight
from rushlight.testing import assert_close

NAN, INF = math.nan, math.inf
EXACT, LOOSE, ANY_DTYPE = {"rtol": 0, "atol": 0}, {"rtol": 0, "atol": 1}, {"check_dtype": False}

# Each makes (actual, expected, options) from a library's `tensor`.
CASES = [
    lambda t: (1, 1, {}),
    lambda t: (1, 1.0, {}),
    lambda t: (1, 1 + 1e-8, ANY_DTYPE),
    lambda t: (1.0, 1 + 1e-6, {}),
    lambda t: (1j, 1j + 1e-8, {}),
    lambda t: (2**70, 2**70 + 1, {}),
    lambda t: (1.0, INF, {"rtol": 1, "atol": 1}),
    lambda t: (NAN, NAN, {}),
    lambda t: (NAN, NAN, {"equal_nan": True}),
    lambda t: (np.True_, True, {}),
    lambda t: (True, False, LOOSE),
    lambda t: (np.float32(1), 1.0, {}),
    lambda t: (np.int32(1), 1, {}),
    lambda t: (None, None, {}),
    lambda t: (None, t(1), {}),
    lambda t: (t(1), None, {}),
    lambda t: ("a", "a", {}),
    lambda t: ({1}, {1}, {}),
    lambda t: ({}, [], {}),
    lambda t: ([1, {"a": t(2.0)}], (1, {"a": t(2.0)}), {}),
    lambda t: ([1, {"a": t(2.0)}], (1, {"a": t(3.0)}), {}),
    lambda t: (range(2), [0, 1, 2], {}),
    lambda t: ({1: 1}, {2: 1}, {}),
    lambda t: (t(1.0), 1.0, {}),
    lambda t: ([1.0], t([1.0]), {}),
    lambda t: (t([1.0]), np.ones(1, "f"), {}),
    lambda t: (np.ones(2), np.ones(2) + 1e-8, {}),
    lambda t: (np.ones(2), np.ones(2, "f"), {}),
    lambda t: (t([1.0]), t(1.0), {}),
    lambda t: (t([]), t([]), {}),
    lambda t: (t([1.0], requires_grad=True), t([1.0]), {}),
    lambda t: (t([1.0]), t([1.0]).double(), {}),
    lambda t: (t([1.0]).half(), t([1.0005]).double(), ANY_DTYPE),
    lambda t: (t([1]), t([1 + 1e-6]), ANY_DTYPE),
    lambda t: (t([2**60]), t([2**60 + 1]), {}),
    lambda t: (t([1]).byte(), t([2]).byte(), LOOSE),
    lambda t: (t([True]), t([False]), {}),
    lambda t: (t([True]), t([False]), LOOSE),
    lambda t: (t([INF, -INF, 0.0]), t([INF, -INF, -0.0]), EXACT),
    lambda t: (t([1.0]), t([INF]), {"rtol": 1, "atol": 1}),
    lambda t: (t([1.0]), t([2.0]), {"rtol": 0.5, "atol": 0}),
    lambda t: (t([2.0]), t([1.0]), {"rtol": 0.5, "atol": 0}),
    lambda t: (t([NAN]), t([NAN]), {}),
    lambda t: (t([NAN, 1]), t([NAN, 1]), {"equal_nan": True}),
    lambda t: (t([NAN, 1]), t([1, NAN]), {"equal_nan": True}),
    lambda t: (t([complex(NAN, 1)]), t([complex(1, NAN)]), {"equal_nan": True}),
    lambda t: (t([[1, 1], [1, 1]]).t(), t([[1, 1], [1, 1]]), {}),
    lambda t: (t([[1, 1], [1, 1]]).t(), t([[1, 1], [1, 1]]), {"check_stride": True}),
    lambda t: (t([1.0]).to("meta"), t([2.0]).to("meta"), {}),
    lambda t: (t([1.0]).to("meta"), t([1.0, 1.0]).to("meta"), {}),
    lambda t: (t([1.0]), t([1.0]).to("meta"), {}),
    lambda t: (t([1.0]), t([2.0]).to("meta"), {"check_device": False}),
    lambda t: (1, 1, {"rtol": 1}),
    lambda t: (t(1.0), t(1.0), {"rtol": -1, "atol": 0}),
]


def outcome(lib, actual, expected, options):
    try:
        lib.testing.assert_close(actual, expected, **options)
    except Exception as error:
        return type(error)
    return None


@pytest.mark.parametrize("case", CASES)
def test_verdict_matches_pytorch(case):
    assert outcome(rushlight, *case(rushlight.tensor)) is outcome(torch, *case(torch.tensor))


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
)
def test_default_tolerances_match_pytorch(dtype):
    def verdicts(lib):
        return [
            outcome(
                lib, *lib.tensor([base + gap * (base or 1), base], dtype=getattr(lib, dtype)), {}
            )
            for base in (0, 1000)
            for gap in np.geomspace(1.1e-8, 0.1, 60).tolist()
        ]

    assert verdicts(rushlight) == verdicts(torch)


def test_subclasses_can_be_forbidden():
    pair = rushlight.nn.Parameter(rushlight.ones(1)), rushlight.ones(1)
    assert outcome(rushlight, *pair, {}) is None
    assert outcome(rushlight, *pair, {"allow_subclasses": False}) is TypeError


def test_unrelated_subclasses_are_refused():
    class Marked(rushlight.Tensor):
        pass

    x = rushlight.ones(1)
    assert outcome(rushlight, x.as_subclass(Marked), x, {}) is None
    assert outcome(rushlight, x.as_subclass(Marked), rushlight.nn.Parameter(x), {}) is TypeError


def test_a_wrapper_subclass_is_read_through_its_handler():
    class Wrapper(rushlight.Tensor):
        def __new__(cls, inner):
            wrapper = rushlight.Tensor._make_wrapper_subclass(cls, inner.shape)
            wrapper.inner = inner
            return wrapper

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            result = func(args[0].inner, *args[1:], **kwargs or {})
            return cls(result) if isinstance(result, rushlight.Tensor) else result

    x = rushlight.tensor([1.0, 2.0])
    assert outcome(rushlight, Wrapper(x), x, {}) is None
    assert outcome(rushlight, Wrapper(x), Wrapper(x.flip(0)), {}) is AssertionError


def test_devices_must_match_unless_told_otherwise(gpus):
    first, second = (rushlight.ones(2, device=device) for device in ("cuda:0", "cuda:1"))
    with pytest.raises(AssertionError, match="device is cuda:0, but cuda:1"):
        assert_close(first, second)
    assert outcome(rushlight, first, second, {"check_device": False}) is None
    assert outcome(rushlight, first.cpu(), second * 2, {"check_device": False}) is AssertionError


def test_a_lazy_zero_is_zeros():
    zero = rushlight._efficientzerotensor(2, 3)
    assert outcome(rushlight, zero, rushlight.zeros(2, 3), {}) is None
    assert outcome(rushlight, rushlight.ones(2, 3), zero, {}) is AssertionError


def test_extreme_integers_and_reversed_arrays():
    assert outcome(rushlight, *rushlight.tensor([2**63 - 1, -(2**63)]), LOOSE) is AssertionError
    assert outcome(rushlight, np.arange(3)[::-1], np.array([2, 1, 0]), {}) is None


def test_message_names_the_item_the_count_and_the_worst_elements():
    actual, expected = rushlight.tensor([[[1.0, 2], [3, 90]], [[1, 1], [3, 100]]])
    with pytest.raises(AssertionError) as caught:
        assert_close({"w": [actual]}, {"w": [expected]})
    assert str(caught.value).splitlines() == [
        "The tensors are not close in 2 of 4 elements (rtol=1.3e-06, atol=1e-05).",
        "Largest absolute difference: 10 at index (1, 1), where 90 should be 100.",
        "Largest relative difference: 1 at index (0, 1), where 2 should be 1.",
        "This is item ['w'][0].",
    ]


def test_message_can_be_replaced_or_edited():
    with pytest.raises(AssertionError, match=r"^mine$"):
        assert_close(1, 2, msg="mine")
    with pytest.raises(AssertionError, match=r"^step 3: Got 1, but 2"):
        assert_close(1, 2, msg=lambda text: f"step 3: {text}")


def test_the_older_assertion_is_looser():
    rushlight.testing.assert_allclose(rushlight.ones(2), [1.00001, 1])
    with pytest.raises(AssertionError):
        rushlight.testing.assert_allclose(rushlight.ones(2), rushlight.zeros(2))
