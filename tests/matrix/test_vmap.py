"""`vmap` against a loop: of each operator, and of its backward."""

import pytest

import rushlight as rl
from rushlight.func import grad, vmap
from tests.matrix.harness import (
    as_function,
    assert_agree,
    check_samples,
    every_operator,
    is_varying,
    loss_of,
    noises,
    of_varying,
)

SIZE = 3


def can_be_batched(sample):
    return sample.inputs and not sample.reads_values


def looped(function, rows):
    results = [function(*row) for row in rows]
    return [rl.stack(list(column)) for column in zip(*results, strict=True)]


def batch_of(sample, dtype, is_batched):
    """A row of arguments for each sample, and the same as batches along the last dimension."""
    rows = [sample.tensors(rl, dtype, seed=seed) for seed in range(SIZE)]
    rows = [[x if is_batched(at) else rows[0][at] for at, x in enumerate(row)] for row in rows]
    dims = tuple(-1 if is_batched(at) else None for at in range(len(rows[0])))
    columns = zip(zip(*rows, strict=True), dims, strict=True)
    return rows, [rl.stack(list(each), -1) if dim else each[0] for each, dim in columns], dims


def as_samples(sample, function):
    """A view needs the layout that the sample was written for."""
    if not sample.name.rpartition(".")[2].startswith(("view", "as_strided")):
        return function
    return lambda *tensors: function(*(each.contiguous() for each in tensors))


@every_operator
def test_any_of_the_operands_may_be_a_batch(name):
    def check(sample, dtype):
        function, count = as_samples(sample, as_function(sample)), len(sample.inputs)
        patterns = [lambda at: True]
        for only in range(count if count > 1 and dtype == "float64" else 0):
            # A tensor that is written must be a batch if what is written is.
            patterns.append(lambda at, only=only: at == only or (sample.mutates and at == 0))
        for is_batched in patterns:
            rows, batches, dims = batch_of(sample, dtype, is_batched)
            assert_agree(vmap(function, dims, randomness="same")(*batches), looped(function, rows))
        if dtype == "float64":
            rows, batches, dims = batch_of(sample, dtype, patterns[0])
            twice = vmap(vmap(function, dims, randomness="same"), randomness="same")
            expected = [rl.stack([each, each]) for each in looped(function, rows)]
            assert_agree(twice(*(rl.stack([each, each]) for each in batches)), expected)

    check_samples(check, name, ("float64", "complex128", "int64"), where=can_be_batched)


@every_operator
def test_the_backward_may_be_batched(name):
    def check(sample, dtype):
        function, values = of_varying(as_function(sample), sample.tensors(rl, dtype))
        values = [each.requires_grad_() for each in values]
        results = [each for each in function(*values) if each.requires_grad]
        if not results:
            return
        cotangents, options = noises(results, 1, SIZE), {"materialize_grads": True}

        def pull_back(*row):
            return rl.autograd.grad(results, values, row, retain_graph=True, **options)

        expected = looped(pull_back, zip(*cotangents, strict=True))
        options["is_grads_batched"] = True
        assert_agree(pull_back(*cotangents), expected)

    check_samples(check, name)


@every_operator
def test_gradients_of_each_sample_and_of_a_batch(name):
    def check(sample, dtype):
        def loss(*tensors):
            function, values = of_varying(as_samples(sample, as_function(sample)), tensors)
            return loss_of(function)(*values)

        rows, batches, dims = batch_of(sample, dtype, lambda at: True)
        places = tuple(at for at, each in enumerate(batches) if is_varying(each))
        if places:
            expected = looped(grad(loss, places), rows)
            assert_agree(vmap(grad(loss, places), dims, randomness="same")(*batches), expected)
            total = grad(lambda *x: vmap(loss, dims, randomness="same")(*x).sum(), places)
            assert_agree([each.movedim(-1, 0) for each in total(*batches)], expected)

    check_samples(check, name, where=can_be_batched)


@every_operator
def test_random_draws_need_a_choice(name):
    def check(sample, dtype):
        function, tensors = as_function(sample), sample.tensors(rl, dtype)
        batches = [rl.stack([each] * SIZE) for each in (rl.zeros(()), *tensors)]
        with pytest.raises(RuntimeError, match="randomness"):
            vmap(lambda _, *x: function(*x))(*batches)
        different = vmap(lambda _, *x: function(*x), randomness="different")(*batches)
        for batch, one in zip(different, function(*tensors), strict=True):
            assert (batch.shape, batch.dtype) == ((SIZE, *one.shape), one.dtype)

    check_samples(check, name, ["float64"], where=lambda sample: sample.is_random)
