"""Random programs of views and in-place writes have PyTorch's first and second gradients."""

import numpy as np
import torch
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import rushlight

VIEWS = {
    "select": lambda t, k: t.select(k % t.ndim, k % t.shape[k % t.ndim]) if t.ndim else t[None],
    "tail": lambda t, k: t[..., t.shape[-1] // 2 :] if t.ndim else t[...],
    "every other": lambda t, k: t[::2] if t.ndim else t.view(1),
    "transpose": lambda t, k: t.transpose(0, -1),
    "unsqueeze": lambda t, k: t.unsqueeze(k % (t.ndim + 1)),
    "diagonal": lambda t, k: t.diagonal(0, 0, -1) if t.ndim > 1 else t.view_as(t),
    "reshape": lambda t, k: t.reshape(-1),
    "expand": lambda t, k: t.expand(2, *t.shape)[k % 2],
    "unfold": lambda t, k: t.unfold(0, 1, 2) if t.ndim else t.view_as(t),
}
COPIES = {
    "clone": lambda t, k: t.clone(),
    "scale": lambda t, k: t * 0.5,
    "buffer": lambda t, k: t.new_ones(t.shape),
}
# Each takes the target, and a source of the same shape in memory of its own.
WRITES = {
    "add_": lambda t, s: t.add_(s, alpha=0.5),
    "mul_": lambda t, s: t.mul_(s),
    "div_": lambda t, s: t.div_(s * s + 1),
    "copy_": lambda t, s: t.copy_(s),
    "addcmul_": lambda t, s: t.addcmul_(s, s, value=0.25),
    "fill_": lambda t, s: t.fill_(s.mean()),
    "zero_": lambda t, s: t.zero_(),
    "sin_": lambda t, s: t.sin_(),
    "pow_": lambda t, s: t.pow_(2),
    "masked_fill_": lambda t, s: t.masked_fill_(s > 0.123, 0.7),
    "setitem": lambda t, s: t.__setitem__([0, 0] if t.ndim else ..., 0.3),
    "masked setitem": lambda t, s: t.__setitem__(s > 0.123, s[s > 0.123].cos()),
    "transpose_": lambda t, s: t.transpose_(0, -1),
    "unsqueeze_": lambda t, s: t.unsqueeze_(0),
}

small = st.integers(0, 11)
names = st.one_of(st.sampled_from([*VIEWS, *COPIES]), st.sampled_from(list(WRITES)))
programs = st.lists(st.tuples(names, small, small), min_size=4, max_size=14)


def run(lib, program):
    random = np.random.default_rng(0)
    x = lib.tensor(random.uniform(-1, 1, (3, 4)), requires_grad=True)
    tensors = [x.t() * 1, x.clone()]
    for name, first, second in program:
        target = tensors[-1 - first % len(tensors)]
        if name in WRITES:
            other = tensors[second % len(tensors)].flatten()
            source = other[lib.arange(target.numel()) % len(other)].view(target.shape)
            WRITES[name](target, source)
        else:
            tensors.append((VIEWS | COPIES)[name](target, second))
    loss = sum((t * lib.tensor(random.normal(size=tuple(t.shape)))).sin().sum() for t in tensors)
    (first,) = lib.autograd.grad(loss + x.sin().sum(), x, create_graph=True)
    (second,) = lib.autograd.grad((first * lib.tensor(random.normal(size=(3, 4)))).sum(), x)
    return [tensor.detach().numpy() for tensor in (first, second, *tensors)]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(programs)
def test_gradients_match_pytorch(program):
    try:
        expected = run(torch, program)
    except RuntimeError:  # PyTorch refuses a few of these programs, and then gives no answer
        reject()
    torch.testing.assert_close(run(rushlight, program), expected)
