import pytest

import rushlight as rl
from rushlight.nn import functional as F
from tests.compiler.replaying import assert_sizes_agree


@pytest.mark.parametrize(
    ("resample", "is_generated"),
    [
        (lambda x: F.interpolate(x, scale_factor=(2, 3)), True),
        (lambda x: F.interpolate(x.mT, scale_factor=2, mode="nearest-exact"), True),
        (lambda x: F.avg_pool2d(x, (2, 3)), True),
        (lambda x: F.adaptive_avg_pool2d(x, (2, 2)), True),
        (lambda x: F.interpolate(x, scale_factor=0.5), False),
        (lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), False),
        (lambda x: F.avg_pool2d(x, 3, 2, 1), False),
    ],
)
def test_repeats_and_sums_of_runs_are_generated(resample, is_generated):
    def function(x):
        y = resample(x)
        return y.detach(), rl.autograd.grad(y.sin().sum(), x)

    make = lambda samples: (rl.randn(samples, 2, 4, 6, dtype=rl.float64, requires_grad=True),)
    assert assert_sizes_agree(function, make, [3, 3, 4, 5, 2], fast := rl.compile(function))
    assert ("no C form" not in str(rl.explain(fast))) is is_generated
