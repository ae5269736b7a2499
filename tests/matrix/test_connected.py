"""A derivative that PyTorch gives, if only as zeros, is never None or "unused" here."""

import contextlib
import warnings

import torch

import rushlight as rl
from tests.matrix.harness import REFUSALS, check_samples, every_operator, is_varying
from tests.samples import leaves


def connections(library, sample, dtype):
    """Which derivatives exist, as paths of inputs' positions, as far as the library can go."""
    inputs = sample.tensors(library, dtype, requires_grad=True)
    given = [inputs[0].clone(), *inputs[1:]] if sample.mutates else inputs
    results = [x for x in leaves(sample.call(library, *given)) if isinstance(x, library.Tensor)]
    inputs = {at: each for at, each in enumerate(inputs) if is_varying(each)}
    found, pending = set(), [((at,), each) for at, each in enumerate(results)]
    for path, value in pending:
        if not value.requires_grad or len(path) > 3:
            continue
        with contextlib.suppress(*REFUSALS * (library is torch)):
            seed = library.ones_like(value)
            slopes = library.autograd.grad(
                value, [*inputs.values()], seed, create_graph=True, allow_unused=True
            )
            more = [((*path, at), x) for at, x in zip(inputs, slopes, strict=True) if x is not None]
            found.update(dict(more))
            pending += more
    return found


@every_operator
def test_connected_wherever_pytorch_is(name):
    def check(sample, dtype):
        with warnings.catch_warnings(action="ignore"):
            assert not connections(torch, sample, dtype) - connections(rl, sample, dtype)

    check_samples(check, name, ["float64"])
