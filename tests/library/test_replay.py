"""A user's operator in compiled steps, and deferred."""

import pytest

import rushlight as rl
from rushlight.testing import assert_close
from tests.compiler.deferring import assert_deferral_agrees, counted
from tests.compiler.replaying import WARM_UP, assert_replay_agrees, assert_sizes_agree, replayed
from tests.library.operators import accumulate, scaled, sine


def define(space, body, fake=rl.empty_like, schema="(Tensor x) -> Tensor"):
    op = rl.library.custom_op(f"{space}::f", body, mutates_args="unknown", schema=schema)
    op.register_fake(fake)
    return op


def test_a_step_with_second_derivatives_runs_each_kernel_once(space):
    op = sine(rl, space, calls=(calls := []))

    def step(x):
        (slope,) = rl.autograd.grad(op(2 * x, 3.0).sum(), x, create_graph=True)
        return rl.autograd.grad(slope.square().sum(), x)

    fast = assert_replay_agrees(step, lambda: [rl.rand(3, 2).T.requires_grad_()])
    calls.clear()
    fast(rl.rand(3, 2).T.requires_grad_())
    assert calls == [(2, 3)] * 3


def test_a_replays_result_has_the_operators_history(space):
    scaled(rl, space)
    f = lambda a, by: getattr(rl.ops, space).scaled([a, a.exp()], by)[1].tanh().sum()
    make = lambda: [rl.rand(3, requires_grad=True) for _ in range(2)]
    fast, args = replayed(f, make), make()
    assert_close(rl.autograd.grad(fast(*args), args), rl.autograd.grad(f(*args), args))


def test_several_results_writes_and_transforms(space, gpus):
    several, add, op = scaled(rl, space), accumulate(rl, space), sine(rl, space)

    def step(x, total):
        total.mul_(2)
        add(total[::2], x[0] + 1, 3)
        hessians = rl.vmap(rl.func.hessian(op))(x[:2, :1].cuda())
        return several([x, x.cos()], x - 0.5), total.sum(), op(x[:0]), hessians

    assert_replay_agrees(step, lambda: [rl.rand(3, 3), rl.rand(6)])


def test_sizes_may_change(space):
    several, add = scaled(rl, space), accumulate(rl, space)

    def step(x):
        add(total := x.sin(), x, x.shape[0])
        return several([x, total], x - 0.5)

    assert assert_sizes_agree(step, lambda n: [rl.rand(n, 3)], range(2, 12)) >= 5


def test_effects_keep_their_order_and_arguments_may_be_kept(space):
    kept = []
    note = define(space, lambda x: kept.append(x), lambda x: None, "(Tensor x) -> ()")
    fast = replayed(lambda x: [note(x + 1), note(x + 1), note(x * 5)], lambda: [rl.rand(())])
    kept.clear()
    fast(rl.tensor(1.0))
    fast(rl.tensor(2.0))
    assert [each.item() for each in kept] == [2, 2, 5, 3, 3, 10]


def test_a_failed_replay_repeats_no_kernel_and_no_draw(space):
    calls = []
    op = define(space, lambda x: calls.append(0) or x + rl.rand(2))

    def step(x, is_first):
        y = op(x + rl.rand(2)) + rl.rand(2)
        return y if is_first + y[0] > 10 else -y

    fast = replayed(step, lambda: [rl.rand(2), rl.tensor(10.0)], rl.compile(step))
    outcomes = []
    for each in fast, step:
        rl.manual_seed(0)
        calls.clear()
        outcomes.append((each(rl.zeros(2), rl.tensor(0.0)), len(calls), rl.rand(1)))
    assert_close(*outcomes)


def test_an_error_comes_once_and_after_earlier_writes(space):
    calls = []

    def body(x):
        calls.append(0)
        if x < 0:
            raise ValueError("negative")
        return x.sqrt()

    op = define(space, body)
    fast = replayed(lambda x, n: op(x + 0 * n.add_(1)), lambda: [rl.rand(()), rl.zeros(())])
    calls.clear()
    with pytest.raises(ValueError, match="negative"):
        fast(rl.tensor(-1.0), count := rl.zeros(()))
    assert (count.item(), len(calls), fast(rl.tensor(4.0), count).item()) == (1, 1, 2)


@pytest.mark.parametrize(
    "late, complaint",
    [
        (
            lambda x: x.repeat(1000),
            r"returned float32\[2000\] on cpu, but .* promised float32\[2\]",
        ),
        (lambda x: x.double(), "promised float32"),
        (lambda x: x[:], "an alias of its argument x"),
    ],
)
def test_a_broken_promise_is_an_error(space, late, complaint):
    op = define(space, lambda x: late(x) if x[0] < 0 else x + 1)
    fast = replayed(lambda x: op(x) * 2, lambda: [rl.rand(2)])
    for each in fast, rl.compile(lambda x: op(x)):
        with pytest.raises(RuntimeError, match=complaint):
            each(-rl.ones(2))


def test_a_write_that_was_not_declared_is_an_error(space):
    op = define(space, lambda x: x.numpy().fill(0) or x + 1)
    with pytest.raises(RuntimeError, match="not in its mutates_args"):
        rl.compile(lambda x: op(x))(rl.ones(2))


def test_the_kernel_runs_under_the_steps_autocast(space):
    op = define(space, lambda x: (x @ x).float())

    def step(x):
        with rl.autocast("cpu"):
            return op(x)

    assert_replay_agrees(step, lambda: [rl.rand(3, 3)])


def test_without_a_fake_kernel_the_step_runs_its_python_and_says_why(space):
    op = sine(rl, space, has_fake=False)
    fast = rl.compile(lambda x: op(x) + 1)
    with pytest.warns(rl.compiler.CompileWarning, match="register_fake"):
        for x in rl.rand(2 * WARM_UP, 2):
            assert_close(fast(x), x.sin() + 1)


def test_a_size_may_depend_on_values(space):
    calls = []

    def body(x):
        calls.append(0)
        (rows,) = (x.numpy()[:, 0] > 0.5).nonzero()
        return x[rows], rl.tensor(rows)

    def fake(x):
        count = rl.library.get_ctx().new_dynamic_size()
        return x.new_empty(count, x.shape[1]), x.new_empty(count, dtype=rl.int64)

    op = define(space, body, fake, "(Tensor x) -> (Tensor, Tensor)")

    def step(x):
        picked, rows = op(x + 0.1)
        return picked * rows[:, None]

    sizes = [*range(30, 40), 2, 2, 2, 1, 0, 50]
    assert assert_sizes_agree(step, lambda n: [rl.rand(n, 3)], sizes) >= 6
    assert len(calls) == 2 * len(sizes)
    op.register_fake(lambda x: (fake(x)[0], fake(x)[0]))
    with pytest.raises(RuntimeError, match="promised"):
        rl.compile(step)(rl.rand(9, 3))


def test_deferred_training_gives_the_eager_numbers(space):
    op, add = sine(rl, space), accumulate(rl, space)

    def program():
        w, total = rl.rand(4, requires_grad=True), rl.zeros(4)
        for _ in range(6):
            before = total * 2
            (op(w * w).tanh() * before).sum().backward()
            add(total, w.detach().exp())
        return w.grad, total, before

    assert_deferral_agrees(program)


def test_deferred_effects_and_errors_come_at_their_line(space):
    seen = []
    op = define(space, lambda x: seen.append(x.item()) or rl.tensor(1 / x.item()))
    with counted():
        op(rl.ones(()) * 2)
        assert seen == [2]
        with pytest.raises(ZeroDivisionError):
            op(rl.ones(()) - 1)


def test_a_kernel_does_not_run_ahead_of_a_branch_or_a_check(space):
    calls = []
    op = define(space, lambda x: calls.append(0) or x + 1)

    def step(x, index):
        picked = x[index] * 2
        return (op(x) if x.sum() > 0 else x) * picked.exp()

    fast = replayed(step, lambda: [rl.rand(3), rl.tensor([1])], rl.compile(step))
    calls.clear()
    with pytest.raises(IndexError):
        fast(rl.ones(3), rl.tensor([3]))
    fast(-rl.ones(3), rl.tensor([1]))
    assert not calls
