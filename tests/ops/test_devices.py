"""Which operands may be on another device: the exceptions, and the default that all others keep."""

import contextlib
from types import SimpleNamespace

import pytest

import rushlight as rl
from rushlight._subclasses.fake_tensor import FakeTensorMode
from rushlight.nn import functional as F
from rushlight.testing import assert_close

pytestmark = pytest.mark.usefixtures("gpus")

# Each line is an expression in operands on the CPU (`c`), on cuda:0 (`g`) and on cuda:1 (`h`).
# Each has a matrix `m`, a vector `v`, a 0-dim `s`, indices `i`, a 0-dim index `k` and a mask `b`.
ACCEPTED = {
    "cpu": """
        c.v.index_fill(0, c.i, g.s)
        c.v.index_fill_(0, c.i, g.s)
        c.v.as_strided_scatter(g.v[:2], (2,), (2,))
        c.v[h.k]
        put(c.m, (g.k, slice(1, None)), h.v[1:])
        put(c.v, g.b, h.s)
        put(c.v, g.b, -c.v[:2])
        c.v.index_put((g.b,), h.s, accumulate=True)
        c.v.add(c.v, alpha=g.s)
        c.v.add(2, alpha=g.s)
        c.v.addcmul(c.v, c.v, value=g.s)
        c.v.index_add(0, c.i, c.v, alpha=g.s)
        c.m.addmm(c.m, c.m, beta=g.s, alpha=h.s)
        c.v.scatter(0, c.i, value=g.s)
        rl.gradient(c.v, spacing=g.s)[0]
    """,
    "cuda:0": """
        rl.fmax(c.s, g.v)
        g.v.copysign(c.s)
        rl.where(g.b, h.s, c.s)
        rl.where(g.b[0], h.s, g.v)
        g.v.masked_fill(g.b, h.s)
        g.v.masked_fill_(g.b, c.s)
        g.v.index_fill(0, g.i, h.s)
        g.m[h.k, c.i]
        put(g.v, c.b, 2.0)
        put(g.v, g.b, c.v[:1])
        put(g.v, h.i, g.v + 1)
        g.v.index_put((h.i,), c.s)
        g.v.sub(c.s, alpha=h.s)
        g.v.addcdiv(g.v, g.v, value=h.s)
        g.v.reshape_as(h.v)
        F.binary_cross_entropy_with_logits(g.v, g.v, pos_weight=c.s)
    """,
}
REJECTED = """
    rl.where(h.b[0], g.v, g.v)
    rl.where(c.b, c.v, g.s)
    g.v.masked_fill(c.b[0], 1.0)
    c.s.masked_fill(g.b, 1.0)
    c.v.masked_fill_(c.b, g.s)
    c.s.clamp(min=g.v)
    g.v.clamp_(g.s, c.s)
    c.s.lerp(g.v, g.v)
    g.v.addcmul(c.s, g.v)
    g.v.addcdiv(g.v, c.s)
    g.v.logaddexp(c.s)
    g.v.nextafter(c.s)
    rl.complex(g.v, c.s)
    rl.normal(g.v, c.s)
    rl.equal(g.s, c.s)
    rl.equal(g.m, c.v)
    c.s.eq_(g.s)
    rl.sum(g.v, 0, out=c.s)
    rl.cat([g.v[:1], g.v[1:]], out=c.v)
    rl.max(g.m, 0, out=(g.v, c.i))
    g.v.index_fill(0, c.i, 1.0)
    g.v.index_fill(0, c.k, 1.0)
    g.v.index_add(0, g.k, c.s)
    g.v.index_copy_(0, c.i, g.v)
    g.v.index_reduce(0, c.i, g.v, "prod")
    g.v.take(c.i)
    g.v.take_along_dim(c.i, 0)
    g.v.put_(c.i, g.v)
    g.v.put(g.k, c.s)
    g.v.masked_select(c.b)
    g.v.masked_scatter_(c.b, g.v)
    g.s.scatter(0, g.k * 0, c.s)
    g.v.scatter_reduce(0, c.i, g.v, "amax")
    c.v[g.b]
    h.v[g.i]
    put(g.v, g.i, c.v[:1])
    put(g.v, c.b, c.v[:1])
    put(g.v, g.b, h.v[:1])
    put(c.v, c.b, g.v[:1])
    rl.searchsorted(g.v, c.s)
    rl.gradient(g.v, spacing=(c.v,))
    rl.addmm(c.s, g.m, g.m)
    rl.einsum(",i->i", c.s, g.v)
    rl.meshgrid(g.v, c.v, indexing="ij")
    F.linear(g.v, g.m, c.s)
    F.prelu(g.v, c.s)
    F.mse_loss(g.s, c.s)
    F.kl_div(g.s, c.s, reduction="sum")
    F.binary_cross_entropy_with_logits(g.v, g.v, pos_weight=c.v)
    F.cross_entropy(g.v, c.k)
    F.nll_loss(g.m, g.i, c.v)
    F.batch_norm(g.m, g.v, g.v.clone(), c.v, training=True)
    F.conv1d(g.m, g.m[..., None], c.v)
"""


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def operands(device):
    values = {
        "m": [[1.0, 2.0, 3.0], [6.0, 5.0, 4.0], [0.0, 8.0, 7.0]],
        "v": [0.5, 2.0, 3.0],
        "s": 1.5,
        "i": [2, 0, 1],
        "k": 1,
        "b": [True, False, True],
    }
    return SimpleNamespace(**{name: rl.tensor(x, device=device) for name, x in values.items()})


def put(tensor, key, value):
    tensor[key] = value
    return tensor


def places(devices=("cpu", "cuda:0", "cuda:1")):
    return dict(zip("cgh", map(operands, devices), strict=True))


def evaluate(call, names):
    return eval(call, {"rl": rl, "F": F, "put": put}, names)


@pytest.mark.parametrize(
    ("device", "call"), [(device, call) for device in ACCEPTED for call in lines(ACCEPTED[device])]
)
def test_accepted_mix(device, call):
    result = evaluate(call, places())
    assert result.device == rl.device(device)
    assert_close(result.cpu(), evaluate(call, places(["cpu"] * 3)))
    if call != "put(c.v, g.b, -c.v[:2])":  # only this one needs the positions in a mask
        with FakeTensorMode():
            assert evaluate(call, places()).device == result.device


@pytest.mark.parametrize("call", lines(REJECTED))
def test_rejected_mix_names_the_devices_and_writes_nothing(call):
    evaluate(call, places(["cpu"] * 3))
    names = places()
    with pytest.raises(RuntimeError, match=r"same device.*is on \w+.*is on \w+.*Move"):
        evaluate(call, names)
    for name, untouched in places().items():
        assert_close(vars(names[name]), vars(untouched))


@pytest.mark.parametrize("mode", [contextlib.nullcontext, FakeTensorMode])
def test_split_points_must_be_on_the_cpu(mode):
    with mode(), pytest.raises(RuntimeError, match="device cuda:0"):
        operands("cuda:0").v.tensor_split(operands("cuda:0").i)


def test_split_points_on_the_cpu_divide_a_tensor_anywhere():
    pieces = operands("cuda:1").v.tensor_split(rl.tensor([1]))
    assert [(str(x.device), x.tolist()) for x in pieces] == [("cuda:1", [0.5]), ("cuda:1", [2, 3])]


def test_record_stream_needs_a_gpu():
    with FakeTensorMode():
        assert rl.empty(1, device="cuda").record_stream(object()) is None
    with pytest.raises(NotImplementedError, match="CUDA tensor"):
        rl.ones(1).record_stream(object())
