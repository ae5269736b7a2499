"""Independent copies of one computation, which run side by side."""

import pytest

import rushlight as rl
from rushlight.func import grad


def network(weights, x):
    return ((x @ weights[0]).tanh() @ weights[1]).tanh() @ weights[2]


def error(weights, x):
    return (network(weights, x) - x.sin()).square().mean()


def arguments(tasks, rows, width, dtype):
    shapes = (2, width), (width, width), (width, 2)
    weights = [rl.randn(shape, dtype=dtype) / shape[0] ** 0.5 for shape in shapes]
    return weights, rl.randn(tasks, rows, 2, dtype=dtype)


def task_counts(launches):
    return [each.count for each in launches if each.label.endswith("parallel tasks")]


def meta_gradient(weights, tasks):
    def error_after_a_step(weights, x):
        slopes = grad(error)(weights, x)
        return error([w - 0.1 * slope for w, slope in zip(weights, slopes, strict=True)], -x)

    return grad(lambda weights: sum(error_after_a_step(weights, x) for x in tasks))(weights)


@pytest.mark.parametrize(
    ("tasks", "rows", "width", "dtype"), [(5, 10, 41, rl.float32), (3, 19, 50, rl.float64)]
)
def test_the_tasks_of_meta_learning(checked_launches, tasks, rows, width, dtype):
    launches = checked_launches(meta_gradient, lambda: arguments(tasks, rows, width, dtype))
    assert tasks in task_counts(launches)


def outputs_and_values_on_the_way(weights, tasks):
    hidden = [(x @ weights[0]).tanh() for x in tasks]
    return hidden, [(each @ weights[1]).softmax(1)[:, ::2].t() for each in hidden]


def copies_that_meet_halfway(weights, tasks):
    hidden = [(x @ weights[0]).tanh() @ weights[1] for x in tasks]
    mean = rl.stack(hidden).mean(0)
    return [((each - mean).tanh() @ weights[1]).sum(0) for each in hidden]


def copies_beside_an_eager_kernel(weights, tasks):
    return [network(weights, x).sort(0).values for x in tasks]


@pytest.mark.parametrize(
    "function",
    [outputs_and_values_on_the_way, copies_that_meet_halfway, copies_beside_an_eager_kernel],
)
def test_what_else_reads_a_copy_waits_for_it(checked_launches, function):
    launches = checked_launches(function, lambda: arguments(7, 15, 101, rl.float32))
    assert 7 in task_counts(launches)


def test_copies_that_feed_each_other_are_no_tasks(checked_launches):
    def chain(weights, tasks):
        state = tasks[0]
        for x in tasks:
            state = network(weights, state + x)
        return state

    assert not task_counts(checked_launches(chain, lambda: arguments(7, 15, 101, rl.float64)))
