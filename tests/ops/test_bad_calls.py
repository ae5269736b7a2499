"""A bad call raises the type of exception that PyTorch raises, and changes nothing."""

import io
import math

import numpy as np
import pytest
import torch

import rushlight
from rushlight._subclasses.fake_tensor import FakeTensorMode

# Each line is an expression in `t` (the library), a 2 × 3 matrix `m`, a vector `v` of 3, a 0-dim
# `s`, an empty `e`, a vector of integers `i` and a mask `b`.
BAD_CALLS = """
m + t.ones(2)
m + "1"
m + None
t.add(m, [1])
t.sin([1.0])
t.sin(1.0)
t.maximum(m, 1)
t.atan2(m, 1)
v.add_(m)
i.add_(v)
i.div_(2)
i.add(i, alpha=0.5)
i // 0
i % (i - i)
i ** -1
b - b
-b
v & v
m.clamp()
m.div(2, rounding_mode="up")
t.where(v, v, v)
t.where(b, v)
m.masked_fill(v, 0)
m.masked_fill(b, v)
v.masked_fill_(m > 0, 0)
v.imag
t.add(m, m, out=i)
t.add(m, m, out=[])
t.add(m.requires_grad_(), m, out=m.detach())
v[:1].expand(3).add_(v)
v[1:].add_(v[:-1])
v.copy_(m)
v.fill_(v)
v.fill_("1")
i.byte().fill_(300)
i.fill_(math.nan)
v.fill_(1j)
v.fill_(1e300)
m.half().masked_fill(b, -1e9)
i.__setitem__(0, math.inf)
i.byte().__setitem__(b, 256)
i.byte().scatter(0, i, 256)
m.kthvalue(4)
m.kthvalue(0)
e.kthvalue(1)
e.mode()
e.nanmedian(0)
e.aminmax()
e.aminmax(dim=0)
m.cummax(2)
t.fmax(m, 1)
t.nextafter(i, i)
t.complex(v, v.double())
t.complex(i, i)
t.searchsorted(m, v)
t.searchsorted(s, v)
t.searchsorted(v, v, side="up")
t.searchsorted(v, v, side="left", right=True)
t.searchsorted(v, v, sorter=i[:2])
t.searchsorted(v, v, out=v)
t.bucketize(v, m)
t.gradient(m, edge_order=2)
t.gradient(v, edge_order=3)
t.gradient(m, spacing=[1.0])
t.gradient(m, dim=(0, 0))
t.gradient(v, dim=1)
v.take(i + 3)
v.take(v)
e.take(i)
m.take_along_dim(i, 0)
v.put_(i + 3, v + 1)
v.index_put((), v)
v.index_put((i,), i[0])
v.put_(i, m)
v.put_(i * 0, i)
v.index_fill_(0, i + 3, 1)
v.index_fill_(0, i + 3, s)
v.index_fill_(0, i * 0, v)
v.index_fill_(0, v, 1)
v.index_fill_(0, i[None] * 0, 1)
v.index_copy_(0, i + 3, v + 1)
v.index_copy_(0, i[:2] * 0, v + 1)
v.index_copy_(0, i * 0, i)
m.index_copy_(1, i * 0, v)
m.index_copy_(0, i * 0, t.ones(3, 2))
v.index_reduce_(0, i * 0, v + 1, "sum")
v.index_reduce_(0, i + 3, v + 1, "prod")
v.scatter_reduce_(0, i * 0, v + 1, "median")
v.scatter_reduce_(0, i * 0, i, "prod")
v.scatter_(0, i * 0, 2.0, reduce="max")
v.masked_scatter_(v == v, v[:2] + 1)
v.masked_scatter_(i, v + 1)
v.masked_scatter_(b, i)
v.as_strided_scatter(v, (2,), (1,))
v.as_strided_scatter(v, (3,), (2,))
v.tensor_split(0)
v.tensor_split(v)
s.tensor_split(1)
m @ m
m @ v.double()
s @ s
v @ v[:2]
m.mm(v)
m.bmm(m)
v.dot(m)
m.outer(v)
t.addmm(v, m, m.t())
t.einsum("ij,jk", m, m)
t.einsum("ij->k", m)
t.einsum("ij->ii", m)
t.einsum("ii", m)
t.einsum("i", m)
t.einsum("ijk...", m)
t.einsum("i,j", v)
t.einsum("i1", m)
t.einsum("i")
t.einsum("ij,j", m, v.double())
t.tensordot(m, m, 3)
t.tensordot(m, m, 1)
m.sum(2)
m.sum((0, 0))
m.sum(0.5)
m.sum(dimm=0)
m.sum(dim=0, axis=1)
t.cat([m], 1, axis=0)
m.sum(dtype="float32")
i.mean()
e.amax(0)
e.max()
e.max(0)
e.argmax()
e.median(0)
m.max((0, 1))
m.max(keepdim=True)
m.cfloat().max()
m.cfloat().sort()
m.sort(2)
m.topk(4)
m.topk(-1)
m.topk(1.5)
m.cumsum()
m.cumsum(2)
m.prod((0, 1))
m.softmax()
m.softmax(2)
i.softmax(0)
m.logsumexp()
i.var()
i.norm()
m.norm("huge")
t.linalg.norm(v, "fro")
t.linalg.norm(m, 3)
t.linalg.norm(m[None], 1)
t.linalg.vector_norm(e, math.inf)
t.linalg.vector_norm(v.double(), dtype=t.float32)
t.linalg.matrix_norm(v)
t.fft.rfft(v.cfloat())
t.fft.fft(v, 0)
t.fft.fft(v, norm="none")
t.fft.fft(v.half())
t.fft.fft(s)
s.diff()
v.isclose(v.double())
v.allclose(v, rtol=-1)
t.equal(v, 1)
m.view(4, -1)
m.view(-1, -1)
m.t().view(6)
m.view(2.0, 3)
m.view()
m.reshape(5)
m.permute(0, 0)
m.permute(0)
m.transpose(0, 2)
m[None].t()
v.mT
m.flatten(1, 0)
m.unflatten(1, (2, 2))
s.unflatten(0, (1,))
m.expand(3, 3)
m.expand(3)
v.expand(-1, 3)
m.unsqueeze(3)
m.unsqueeze()
m.squeeze(2)
m.movedim((0, 1), (0, 0))
m.narrow(1, 2, 2)
m.narrow(1, 4, 0)
m.select(0, 2)
m.split([1, 2])
m.split(0)
m.chunk(0)
s.unbind()
m.diagonal(0, 1, 1)
v.unfold(0, 4, 1)
v.as_strided((4,), (1,))
v.as_strided((2,), (-1,))
v.as_strided((5,), (2**62,))
v.as_strided((2,), (1,), 2)
m.flip((0, 0))
m.repeat(2)
m.repeat(-1, 1)
m.roll((1, 1), 0)
m.roll(1, 2)
v.repeat_interleave(-1)
v.repeat_interleave(i[:2])
v.repeat_interleave(-i)
m[None].diag()
s.diag_embed()
v.tril()
v.trace()
t.cat([])
t.cat(m)
t.cat([m, v])
t.cat([s, s])
t.cat([m, 1])
t.cat([m, m], 2)
t.stack([])
t.stack([m, v])
t.hstack([])
t.meshgrid(m, v, indexing="ij")
t.meshgrid(v, i, indexing="ij")
t.meshgrid(v, v, indexing="ji")
t.view_as_complex(m)
t.view_as_complex(1)
t.broadcast_shapes((2,), (3,))
t.broadcast_shapes((-2,))
m[2]
m[0, 0, 0]
m[t.tensor([-3])]
m[v]
m[b]
m[1.0]
m[::0]
m[::-1]
m[0.5:]
m[2**60]
m[i[:2], i]
s[0]
m.__setitem__(0, t.ones(2))
m.__setitem__(0, "1")
m.__setitem__(i, 1)
m.__setitem__(i[:2], v.double())
m.__delitem__(0)
m.gather(0, i)
m.gather(0, i[None])
m.gather(0, v[None])
m.index_select(0, i)
m.index_select(0, v)
m.scatter_(0, i[None], 1)
m.index_add_(1, i, v)
m.masked_select(v)
m.size(2)
len(s)
iter(s)
bool(m)
bool(e)
int(m)
m.item()
range(s)
f"{v:.2f}"
m.requires_grad_().numpy()
m.to("nowhere")
m.type("torch.Nothing")
t.FloatTensor(i)
t.zeros(-1)
t.zeros(2.5)
t.zeros()
t.zeros(2, colour=1)
t.empty(2**32, 2**32)
t.ones(2, dtype=t.int64, requires_grad=True)
t.full((2,), "1")
t.full((2,), 300, dtype=t.uint8)
t.full((2,), 1e10, dtype=t.float16)
t.arange(0, 5, 0)
t.arange(0, 5, -1)
t.arange(math.inf)
t.arange()
t.linspace(0, 1, -1)
t.linspace(0, 1, 2.5)
t.eye(-1)
t.tensor([[1, 2], [3]])
t.tensor("1")
t.tensor(None)
t.tensor([2**70])
t.tensor([300], dtype=t.uint8)
t.tensor([math.nan], dtype=t.int64)
t.tensor([1j], dtype=t.float32)
t.tensor([v, v])
t.from_numpy([1])
t.from_numpy(np.array([None]))
t.from_numpy(np.ones(3)[::-1])
t.randint(3, 3, (2,))
t.randint(3, 2)
t.randperm(-1)
t.rand(2, dtype=t.int64)
t.rand(2, generator=1)
t.randperm(300, dtype=t.uint8)
t.bernoulli(v + 1)
t.normal(v, -v)
t.normal(0.0, 1.0)
v.uniform_(1, 0)
v.normal_(0, -1)
t.set_rng_state(v)
t.set_rng_state(i.byte())
t.set_rng_state(t.zeros(5056, dtype=t.uint8))
t.set_default_dtype(t.int64)
""".strip().splitlines()


def names(library):
    m = library.arange(1.0, 7.0).view(2, 3).clone()
    tensors = {"m": m, "v": m[0].clone(), "s": m[0, 0].clone(), "e": library.zeros(0)}
    return tensors | {"i": library.arange(3), "b": library.tensor([True, False, True])}


def evaluate(call, library, tensors):
    eval(call, {"t": library, "math": math, "np": np, **tensors})


@pytest.mark.filterwarnings("ignore:index_reduce")
@pytest.mark.parametrize("call", BAD_CALLS)
def test_bad_call(call):
    with pytest.raises(Exception) as expected:
        evaluate(call, torch, names(torch))
    # NotImplementedError is a RuntimeError, and PyTorch uses the two for the same faults.
    error = RuntimeError if issubclass(expected.type, RuntimeError) else expected.type
    tensors = names(rushlight)
    with pytest.raises(error):
        evaluate(call, rushlight, tensors)
    for name, untouched in names(rushlight).items():
        assert tensors[name].tolist() == untouched.tolist()


@pytest.mark.parametrize(
    "call",
    [
        "t.zeros(2**58)",
        "t.zeros(2**70)",
        "t.randn(2**58)",
        "t.arange(2**58)",
        "t.ones(1).expand(2**29, 1) + t.ones(1).expand(2**29)",
    ],
)
def test_absurd_allocation(call):
    with pytest.raises((RuntimeError, MemoryError)):
        evaluate(call, rushlight, {})


def test_list_nested_in_itself():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="nested"):
        rushlight.tensor(loop)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("t.optim.Adam(t.nn.Linear(1, 1))", "parameters"),
        ("t.nn.Sequential([t.nn.ReLU()])", "one by one"),
        ("t.utils.data.TensorDataset(t.ones(2).numpy())", "not ndarray"),
        ("t.autograd.grad(t.ones((), requires_grad=True), None)", "sequence of tensors"),
    ],
)
def test_a_common_slip_is_named(call, cause):
    with pytest.raises(TypeError, match=cause):
        evaluate(call, rushlight, {})


def test_saving_a_fake_tensor_names_the_callers_line():
    with FakeTensorMode(), pytest.raises(RuntimeError, match="test_bad_calls"):
        rushlight.save(rushlight.ones(2), io.BytesIO())
