"""`explain` says what was built, where the time goes and why calls ran eagerly."""

import functools
import math
import re

import pytest

import rushlight as rl
from rushlight import nn
from tests.compiler.replaying import replayed


def shares(report, indent):
    return [
        float(x) for x in re.findall(rf"^ +([\d.]+)% +[\d.]+ \w+ +\d+  {indent}\S", report, re.M)
    ]


def test_kernels_share_the_time_and_those_without_c_are_named():
    def function(x, w):
        return (x @ w).tanh()[:200].sort(1).values.sum()

    args = rl.randn(3000, 16), rl.randn(16, 32)
    fast = replayed(function, lambda: args)
    fast(*args)
    report = rl.explain(fast)
    assert ", 2 replayed and " in report and "it was recorded" in report
    assert "3000 rows" in report and "mm [32, " in report and "tanh" in report
    assert re.search(r"no C form.*sort", report) and "(eager)" in report
    assert sum(shares(report, "")) == pytest.approx(100, abs=1)
    assert 0 < sum(shares(report, "  ")) <= 100.5
    assert repr(report) == report == rl.explain(fast)


@pytest.mark.filterwarnings("ignore::rushlight.compiler.CompileWarning")
def test_the_line_that_prevents_replay_is_named():
    def function(x):
        return x.sum().item()

    fast = rl.compile(function)
    assert "0 calls" in rl.explain(fast)
    for _ in range(10):
        fast(rl.ones(3))
    report = rl.explain(fast)
    line = function.__code__.co_firstlineno + 1
    assert re.search("10 calls in .*, 0 replayed", report) and "Nothing has been compiled" in report
    assert re.search(rf"(9|10)  eager: at .*test_explanation.py:{line} it reads", report)


def test_what_changed_a_failed_check_and_a_transform_are_named():
    def function(x, index, scale):
        return x[index] * scale

    x, index = rl.ones(3), rl.tensor([1])
    fast = replayed(function, lambda: (x, index, 2.0))
    fast(x, index, 3.0)
    with pytest.raises(IndexError):
        fast(x, index + 5, 2.0)
    rl.vmap(fast, (0, None, None))(rl.ones(2, 3), index, 2.0)
    for part in ("it finds `scale` changed", "a check on values failed", "under a transform"):
        assert part in rl.explain(fast)


@pytest.mark.filterwarnings("ignore::rushlight.compiler.CompileWarning")
def test_sizes_that_change_are_named_and_so_is_the_line_that_pins_one():
    def function(x, is_pinned):
        y = x[x > 0].sum()
        return y * math.log(len(x)) if is_pinned else y

    for is_pinned in (False, True):
        fast = rl.compile(function)
        for size in range(20, 50):
            fast(rl.arange(size) - 3.0, is_pinned)
        report, line = rl.explain(fast), function.__code__.co_firstlineno
        if is_pinned:
            assert f"py:{line + 2} it needs a size that changes as a plain number" in report
        else:
            assert f"n0 is `x.size(0)`, n1 is read at {__file__}:{line + 1}" in report
        causes = re.findall(r"([\d.]+)%", report.split("where the time went")[1].split("\n\n")[0])
        assert sum(map(float, causes)) == pytest.approx(100, abs=0.5)


def test_modules_their_backward_methods_and_decorated_functions():
    class Holder:
        @rl.compile
        def method(self, x):
            return x.exp()

    wrapped, in_place, x = rl.compile(nn.Linear(3, 4)), nn.Linear(3, 4), rl.ones(2, 3)
    in_place.compile()
    for _ in range(7):
        wrapped(x).sum().backward(), in_place(x), Holder().method(x)
    assert "Recording, backward:" in rl.explain(wrapped)
    for each in (wrapped, in_place, Holder().method, functools.cache(Holder.method)):
        assert "7 calls" in rl.explain(each)


@pytest.mark.parametrize("other", [len, nn.ReLU(), None, lambda: 0])
def test_anything_else_is_refused(other):
    with pytest.raises(TypeError, match="is not compiled"):
        rl.explain(other)
