"""Operators in a plan: their memory against a real GPU's, and their values against a real run's."""

import json

import pytest

# By operands and call: the MiB that the forward pass leaves allocated, and the most that the
# backward pass adds. From `torch.cuda.memory_allocated` with PyTorch 2.11 on an H100.
MEASURED = {
    "*(heads(2, 8, 512, 64) for _ in 'qkv')": {
        "sdpa(a, b, c, dropout_p=0.1)": (2.03, 8.06),
    },
    "*(heads(2, 8, 512, 64, dtype=bf16) for _ in 'qkv')": {
        "sdpa(a, b, c, is_causal=True)": (1.03, 5.03),
        "only('MATH', lambda: sdpa(a, b, c, dropout_p=0.1))": (43.00, 28.00),
    },
    "*(heads(2, 8, 512, 64, dtype=f64) for _ in 'qkv')": {
        "sdpa(a, b, c)": (48.00, 96.00),
    },
    "*(heads(2, 8, 512, 64, dtype=bf16) for _ in 'qkv'), data(2, 1, 512, 512)>0.1": {
        "sdpa(a, b, c, d)": (2.03, 5.03),
    },
    "heads(2, 8, 512, 64), *(heads(2, 2, 512, 64) for _ in 'kv')": {
        "sdpa(a, b, c, is_causal=True, enable_gqa=True)": (24.00, 48.00),
    },
    "heads(2, 8, 512, 64, dtype=bf16), *(heads(2, 2, 512, 64, dtype=bf16) for _ in 'kv')": {
        "sdpa(a, b, c, is_causal=True, enable_gqa=True)": (1.03, 5.53),
    },
    "*(leaf(2, 8, 512, 50) for _ in 'qkv')": {
        "sdpa(a, b, c)": (20.69, 49.56),
    },
    "leaf(4, 256, 1024, dtype=bf16)": {
        "F.gelu(a)": (2.00, 2.00),
        "F.dropout(a, 0.1)": (3.00, 2.00),
        "F.relu(a*2, True)": (2.00, 4.00),
        "F.silu(a*2, True)": (4.00, 2.00),
        "F.leaky_relu(a*2, 0.1, True)": (2.00, 4.00),
        "a.log_softmax(-1)": (2.00, 2.00),
        "a.rsqrt()": (2.00, 6.00),
        "a**3.0": (2.00, 6.00),
        "a/3": (2.00, 2.00),
        "a.var(-1)": (0.00, 4.00),
        "a[:, 1:]": (0.00, 2.00),
        "amp(lambda: a.sum(-1))": (0.00, 2.00),
    },
    "leaf(4, 256, 1024, dtype=bf16), leaf(1024, dtype=bf16), leaf(1024, dtype=bf16)": {
        "F.layer_norm(a, (1024,), b, c)": (2.01, 2.00),
        "F.rms_norm(a, (1024,), b)": (2.00, 2.00),
    },
    "leaf(4, 256, 1024), leaf(512, 1024), leaf(512)": {
        "F.linear(a.transpose(0, 1), b, c)": (6.00, 6.00),
        "F.linear(a, b.detach())": (2.00, 4.00),
        "amp(lambda: F.linear(a, b)+F.linear(a, b))": (4.00, 6.00),
    },
    "heads(2, 8, 512, 64), heads(2, 8, 512, 64)": {
        "a@b.mT": (20.00, 4.00),
    },
    "leaf(1024, 1024, dtype=bf16), labels(1024), data(1024, 1024, dtype=bf16)": {
        "F.cross_entropy(a, b)": (2.00, 4.00),
        "amp(lambda: F.cross_entropy(a, b))": (6.00, 4.00),
        "F.binary_cross_entropy_with_logits(a, c)": (0.00, 2.00),
        "F.embedding(b, a)": (2.00, 2.00),
    },
    "leaf(8, 32, 64, 64, dtype=bf16), *(f(32, dtype=bf16) for f in (leaf, leaf, data, data))": {
        "F.batch_norm(a, d, e, b, c, True)": (2.00, 2.00),
        "F.group_norm(a, 8, b, c)": (2.00, 2.00),
        "F.max_pool2d(a, 3, 2, 1)": (2.50, 2.00),
        "F.interpolate(a, scale_factor=2, mode='bilinear')": (8.00, 2.00),
    },
    "leaf(64, 32, 256), nn.LSTM(256, 512, 2, bidirectional=True)": {
        "b(a)[0]": (96.50, 169.06),
    },
    "leaf(64, 32, 256), nn.GRU(256, 512)": {
        "b(a)[0]": (28.56, 39.45),
    },
}
MEASURE = """
import json, torch, torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
torch.set_default_device("cuda")
bf16, f64, data, sdpa = torch.bfloat16, torch.float64, torch.rand, F.scaled_dot_product_attention
leaf = lambda *shape, **options: data(shape, **options).requires_grad_()
heads = lambda b, h, n, d, **options: data(b, n, h, d, **options).transpose(1, 2).requires_grad_()
labels = lambda count: torch.randint(count, (count,))
amp = lambda call: torch.autocast("cuda", bf16)(call)()
only = lambda name, call: sdpa_kernel(getattr(SDPBackend, name))(call)()

def measure(operands, call):
    names = globals() | dict(zip("abcde", eval(f"[{operands}]")))
    before = torch.cuda.memory_allocated()
    result = eval(call, names)
    kept = torch.cuda.memory_allocated() - before
    gradient = torch.ones_like(result)
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    result.backward(gradient)
    return kept / 2**20, (torch.cuda.max_memory_allocated() - before) / 2**20
"""


def test_operators_keep_and_take_what_they_do_on_a_gpu(script, plan):
    cases = [(operands, call) for operands, calls in MEASURED.items() for call in calls]
    script(f"print(json.dumps([measure(*case) for case in {cases}]))", MEASURE)
    found = json.loads(plan("--steps", "100").out.splitlines()[0])
    for (operands, call), (kept, backward) in zip(cases, found, strict=True):
        real_kept, real_backward = MEASURED[operands][call]
        assert kept == pytest.approx(real_kept, rel=0.02, abs=0.05), call
        has_workspace = any(word in operands + call for word in ("sdpa", "nn.", "linear"))
        least = 0 if has_workspace else real_backward  # a workspace is no part of the peak
        assert 0.98 * least - 0.05 <= backward <= 1.02 * real_backward + 0.05, call


def test_with_real_values_it_trains_as_a_run_does(script, plan, python):
    script(
        """
        import torch.nn.functional as F
        from torch.utils.checkpoint import checkpoint
        torch.manual_seed(0)
        conv = nn.Sequential(
            nn.Conv1d(4, 8, 3), nn.BatchNorm1d(8), nn.SiLU(inplace=True), nn.Dropout1d().eval(),
            nn.MaxPool1d(2), nn.Dropout(0.2),
        )
        encoder, gru = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.GRU(8, 8)
        model = nn.ModuleList([conv, encoder, gru])
        optimizer = torch.optim.SGD(model.parameters(), 0.5)
        for _ in range(4):
            x = torch.randn(3, 4, 12, requires_grad=True)
            hidden = F.dropout(conv(x).mT, 0.0).relu_()
            y = gru(checkpoint(encoder, hidden, use_reentrant=False))[0].tanh().mean(1)
            (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
            loss = F.cross_entropy(y, torch.arange(3)) + slope.norm()
            print(loss.item(), conv[1].running_mean.sum().item())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        """,
        "import torch\nfrom torch import nn\n",
    )
    real = python("-m", "rushlight", "run", "train.py").stdout.split()
    planned = plan("--real-values", "--steps", "4").out.split()[:8]
    assert list(map(float, planned)) == pytest.approx(list(map(float, real)), rel=1e-3)


def test_gradients_under_a_transform_are_counted(script, plan):
    script(
        """
        weight, samples = torch.empty(1024, 1024).cuda(), torch.empty(256, 1024).cuda()
        loss = lambda weight, sample: (weight @ sample).tanh().sum()
        torch.func.vmap(torch.func.grad(loss), (None, 0))(weight, samples)
        """,
        "import torch\n",
    )
    assert plan().found["devices"]["cuda:0"]["peak_bytes"] == pytest.approx(2**30, rel=0.02)


def test_an_operators_error_is_its_own(script, plan):
    script("torch.nn.functional.scaled_dot_product_attention(x, x.T, x[0])")
    assert "attention needs shapes" in plan(status=2).err
