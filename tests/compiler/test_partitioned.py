import rushlight as rl
from rushlight._compiler.capture.function import compiled_behind
from tests.compiler.replaying import assert_sizes_agree


def test_work_that_no_size_needs_goes_to_the_last_part_and_draws_keep_their_order():
    def function(x):
        early, noise = x.tanh(), rl.rand_like(x)
        return (early + noise)[x > 0] * rl.rand(())

    fast = rl.compile(function)
    assert assert_sizes_agree(function, lambda size: [rl.randn(size)], range(40, 48), fast) >= 4
    parts = compiled_behind(fast).cache.entries[0].executable.parts
    first, last = (" ".join(each.label for each in part.timings()) for part in parts)
    assert "tanh" in last and "tanh" not in first
