import copy
import math
import pickle

import numpy as np
import pytest
import torch

import rushlight

LOSSES = {
    "rosenbrock": lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(),
    "quartic": lambda x: ((x - 3) ** 4).sum(),
    "wavy": lambda x: (x * x / 10 + (3 * x).sin()).sum(),
    "shallow": lambda x: ((x - 40) ** 2 + 1).sqrt().sum() / 50,
    "steep": lambda x: (4 * x).cosh().sum(),
}


class Problem:
    def __init__(self, lib, loss="rosenbrock", **options):
        start = np.random.default_rng(0).normal(size=7)
        self.lib, self.loss, self.visited = lib, LOSSES.get(loss, loss), []
        self.params = [
            lib.tensor(part, requires_grad=True) for part in (start[:6].reshape(2, 3), start[6])
        ]
        self.optimizer = lib.optim.LBFGS(self.params, **options)

    def point(self):
        return self.lib.cat([param.reshape(-1) for param in self.params])

    def closure(self):
        self.optimizer.zero_grad()
        self.visited.append(self.point().tolist())
        loss = self.loss(self.point())
        loss.backward()
        return loss

    def run(self, steps):
        losses = [self.optimizer.step(self.closure).item() for _ in range(steps)]
        state = self.optimizer.state[self.params[0]]
        return losses, (state["n_iter"], state["func_evals"])


def assert_follows_pytorch(loss, steps, **options):
    ours, theirs = Problem(rushlight, loss, **options), Problem(torch, loss, **options)
    (losses, counts), (expected_losses, expected_counts) = ours.run(steps), theirs.run(steps)
    assert counts == expected_counts
    np.testing.assert_allclose(ours.visited, theirs.visited, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(losses, expected_losses, rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(ours.point().tolist(), theirs.point().tolist(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("options", [{}, {"lr": 0.01}, {"lr": 30}, {"history_size": 3}], ids=str)
def test_line_search_visits_the_points_that_pytorch_does(loss, options):
    assert_follows_pytorch(
        loss, 2, max_iter=8, max_eval=50, line_search_fn="strong_wolfe", **options
    )


@pytest.mark.parametrize("history_size", [1, 2, 5, 100])
def test_fixed_steps_follow_pytorch(history_size):
    assert_follows_pytorch("quartic", 3, lr=0.5, max_iter=6, history_size=history_size)


@pytest.mark.parametrize("line_search_fn", [None, "strong_wolfe"])
@pytest.mark.parametrize(
    "options",
    [
        {"max_iter": 1},
        {"max_iter": 4},
        {"max_eval": 2},
        {"max_eval": 3, "lr": 1e-3},
        {"tolerance_grad": 0.5},
        {"tolerance_grad": 1e9},
        {"tolerance_change": 1e-2},
    ],
    ids=str,
)
def test_stopping_rules_match_pytorch(options, line_search_fn):
    assert_follows_pytorch("quartic", 3, line_search_fn=line_search_fn, **options)


def test_rosenbrock_is_solved_with_a_history_that_wraps_many_times():
    problem = Problem(rushlight, max_iter=300, history_size=5, line_search_fn="strong_wolfe")
    problem.run(1)
    np.testing.assert_allclose(problem.point().tolist(), 1, atol=1e-3)


def test_line_search_backs_away_from_a_nan():
    def barrier(x):
        return (x * x - (4 - x * x).log()).sum()

    problem = Problem(rushlight, barrier, lr=500, max_eval=100, line_search_fn="strong_wolfe")
    problem.run(1)
    assert np.abs(problem.visited).max() > 2
    assert barrier(problem.point()).item() == pytest.approx(-7 * math.log(4))


def test_exception_in_the_line_search_puts_the_parameters_back():
    problem = Problem(rushlight, line_search_fn="strong_wolfe")

    def closure():
        if problem.visited:
            raise KeyboardInterrupt
        return problem.closure()

    with pytest.raises(KeyboardInterrupt):
        problem.optimizer.step(closure)
    assert problem.point().tolist() == problem.visited[0]


def converted(value, lib):
    if isinstance(value, dict):
        return {key: converted(item, lib) for key, item in value.items()}
    if isinstance(value, list):
        return [converted(item, lib) for item in value]
    return lib.tensor(value.numpy()) if hasattr(value, "numpy") else value


@pytest.mark.parametrize(
    ("source", "target"), [(rushlight, rushlight), (rushlight, torch), (torch, rushlight)]
)
def test_state_dict_resumes_in_either_library(source, target):
    options = {"max_iter": 6, "history_size": 4, "line_search_fn": "strong_wolfe"}
    first, second = Problem(source, **options), Problem(target)
    first.run(1)
    for old, new in zip(first.params, second.params, strict=True):
        new.detach().copy_(converted(old.detach(), target))
    second.optimizer.load_state_dict(converted(first.optimizer.state_dict(), target))
    assert second.run(1)[1] == first.run(1)[1]
    np.testing.assert_allclose(second.point().tolist(), first.point().tolist(), rtol=1e-7)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copy_continues_alike(duplicate):
    first, second = (Problem(rushlight, max_iter=6, lr=0.1, history_size=4) for _ in range(2))
    first.run(1)
    second.params, second.optimizer = duplicate((first.params, first.optimizer))
    assert first.run(1)[1] == second.run(1)[1]
    np.testing.assert_allclose(second.point().tolist(), first.point().tolist(), rtol=1e-7)


def test_clearing_the_state_forgets_the_history():
    used, fresh = (
        Problem(rushlight, "quartic", max_iter=5),
        Problem(rushlight, "quartic", max_iter=5),
    )
    used.run(1)
    used.optimizer.state.clear()
    for old, new in zip(used.params, fresh.params, strict=True):
        new.detach().copy_(old.detach())
    assert used.run(2) == fresh.run(2)


def test_complex_strided_and_unused_parameters():
    def solve(lib):
        z = lib.tensor([1 + 1j, -2j], requires_grad=True)
        w, unused = lib.ones(2, 3).t().requires_grad_(), lib.ones(2, requires_grad=True)
        optimizer = lib.optim.LBFGS([z, w, unused], line_search_fn="strong_wolfe")

        def closure():
            optimizer.zero_grad()
            loss = (z - 3j).abs().square().sum() + (w - lib.arange(6).view(3, 2)).square().sum()
            loss.backward()
            return loss.item()

        optimizer.step(closure)
        return np.concatenate([p.detach().numpy().ravel() for p in (z, w, unused)])

    np.testing.assert_allclose(solve(rushlight), [3j, 3j, *range(6), 1, 1], atol=1e-4)


def test_bad_use_is_named():
    a, b = rushlight.ones(1, requires_grad=True), rushlight.ones(1, requires_grad=True)
    with pytest.raises(ValueError, match="one group"):
        rushlight.optim.LBFGS([{"params": [a]}, {"params": [b]}])
    with pytest.raises(RuntimeError, match="strong_wolfe"):
        Problem(rushlight, line_search_fn="armijo").run(1)
    with pytest.raises(TypeError, match="return the loss"):
        rushlight.optim.LBFGS([a]).step(lambda: None)


@pytest.mark.parametrize("lr", [0.2, 0.4, 0.8, 1.6])
def test_a_first_extension_may_end_higher_than_the_step_before(lr):
    def ripples(x):
        return (x / 2 + (7 * x).sin() / 7).sum() if x.ndim else x

    assert_follows_pytorch(ripples, 4, lr=lr, max_iter=1, max_eval=9, line_search_fn="strong_wolfe")


def test_loaded_history_outlasts_the_steps_of_its_source():
    source, loaded = (
        Problem(rushlight, "quartic", lr=0.5, max_iter=5, history_size=2) for _ in "ab"
    )
    source.run(1)
    loaded.optimizer.load_state_dict(source.optimizer.state_dict())
    for old, new in zip(source.params, loaded.params, strict=True):
        new.detach().copy_(old.detach())
    source.run(1)
    loaded.run(1)
    np.testing.assert_allclose(loaded.point().tolist(), source.point().tolist())
