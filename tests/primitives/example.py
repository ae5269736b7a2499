"""The rules of a primitive with several results, and the same formulas in other operators."""

import numpy as np

import rushlight as rl
from rushlight._primitives.batching import all_batched


def composite(x, y, dim):
    """Results of three shapes and dtypes: complex, real and integer."""
    return x * (1j * y).exp(), (x * x).sum(dim, keepdim=True), x.argmax(dim).int()


def specs(x, y, dim):
    before, after = x.shape[:dim], x.shape[dim + 1 :]
    waves, sums = x.like(x.dtype.to_complex()), x.fresh((*before, 1, *after))
    return waves, sums, x.fresh(before + after, rl.int32)


def compute(x, y, dim):
    return x * np.exp(1j * y), (x * x).sum(dim, keepdims=True), x.argmax(dim)


def by_x(g, x, y):
    of_waves, of_sums, of_positions = g
    assert of_positions is None
    return (of_waves * (-1j * y).exp()).real + 2 * x * of_sums


def by_y(g, out):
    assert [each.dtype for each in out[1:]] == [out[0].dtype.to_real(), rl.int32]
    return (g[0] * out[0].conj()).imag


def batch_by_hand(plan, size, operands, is_batched):
    return composite(*all_batched(size, operands, is_batched), plan.params[0] + 1)
