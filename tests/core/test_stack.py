"""The order in which a call meets interpreters, and how they are opened and closed."""

import gc
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

import rushlight as rl
from rushlight._core.stack import EMPTY, IN_USE, Interpreter, Rank
from rushlight._core.state import pop, push, state, using
from rushlight._subclasses.fake import FakeTensorMode
from rushlight.overrides import BaseTorchFunctionMode
from rushlight.utils._python_dispatch import TorchDispatchMode


class Noting(Interpreter):
    def __init__(self, rank, name, seen):
        self.rank, self.name, self.seen = rank, name, seen

    def process(self, below, plan, operands, into):
        self.seen.append(self.name)
        return below(plan, operands, into)


class Passing(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


@pytest.fixture(autouse=True)
def _ends_empty():
    yield
    stack, state.stack = state.stack, EMPTY
    assert stack is EMPTY


def test_a_call_meets_the_innermost_of_each_rank_from_the_highest_down():
    x, seen = rl.ones(2), []
    opened = [(Rank.PROFILER, "low"), (Rank.OBSERVER, "outer"), (Rank.OBSERVER, "inner")]
    for rank, name in opened:
        push(Noting(rank, name, seen))
    x.sin()
    with using(Rank.OBSERVER):
        x.sin()
    for rank, _ in opened:
        pop(rank)
    x.sin()
    assert seen == ["inner", "low", "outer", "low"]


BLOCKS = [
    BaseTorchFunctionMode,
    Passing,
    FakeTensorMode,
    lambda: rl.autocast("cpu"),
    lambda: rl.autograd.graph.save_on_cpu(),
    rl.autograd.profiler.profile,
]


@pytest.mark.parametrize("pair", [*itertools.permutations(range(len(BLOCKS)), 2)], ids=str)
def test_blocks_of_different_ranks_may_end_in_any_order(pair):
    first, second = (BLOCKS[at]() for at in pair)
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert sum(map(len, state.stack.by_rank)) == 1
    assert (rl.ones(2) * 2).shape == (2,)
    second.__exit__(None, None, None)


def test_what_is_opened_beneath_a_transform_outlasts_the_call():
    mode = Passing()

    class Opens(rl.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(x):
            mode.__enter__()
            return x + 1

        setup_context = staticmethod(lambda ctx, inputs, output: None)

    rl.vmap(Opens.apply)(rl.ones(2))
    assert len(state.stack.by_rank[Rank.DISPATCH_MODE]) == 1
    mode.__exit__()


def test_another_thread_keeps_the_fast_path_and_sees_no_mode():
    with FakeTensorMode(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: (state.stack, rl.ones(1).item())).result() == (EMPTY, 1)


def test_a_closed_stack_is_no_longer_in_use():
    gc.collect()
    before = set(IN_USE)
    rl.vmap(rl.func.grad(rl.sin))(rl.ones(2))
    with rl.autograd.forward_ad.dual_level():
        assert not state.stack.is_empty and before < IN_USE
    assert before == IN_USE
