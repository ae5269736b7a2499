"""Plain PyTorch training programs, for `benchmarks/plan.py` and the tests of `rushlight plan`.

With `--measure`, it prints JSON: for each model named, the FLOPs of a step, and each GPU's peak.
"""

import argparse
import gc
import json

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

STEPS = 3
GPUS = torch.cuda.device_count()
FIRST, SECOND = (f"cuda:{min(index, GPUS - 1)}" if GPUS else "cpu" for index in range(2))


class Block(nn.Module):
    """As in Llama, less the rotary embedding."""

    def __init__(self, width, heads, hidden):
        super().__init__()
        self.heads = heads
        self.attention_norm, self.mlp_norm = nn.RMSNorm(width), nn.RMSNorm(width)
        self.q, self.k, self.v, self.out = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x):
        normed = self.attention_norm(x)
        q, k, v = (
            layer(normed).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for layer in (self.q, self.k, self.v)
        )
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        normed = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


class Transformer(nn.Module):
    def __init__(self, words, width, heads, hidden, depth, recomputes):
        super().__init__()
        self.recomputes = recomputes
        self.embedding = nn.Embedding(words, width)
        self.blocks = nn.ModuleList(Block(width, heads, hidden) for _ in range(depth))
        self.norm, self.head = nn.RMSNorm(width), nn.Linear(width, words, bias=False)

    def forward(self, tokens):
        x = self.embedding(tokens)
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if self.recomputes else block(x)
        return self.head(self.norm(x))


def stepper(model, optimizer, loss_of, parts=1):
    def step():
        optimizer.zero_grad()
        for _ in range(parts):
            loss = loss_of() / parts
            if torch.isnan(loss):
                raise FloatingPointError("the loss is NaN")
            loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss.item()

    return step


def transformer(sizes=(500, 64, 4, 176, 2), batch=(4, 48), recomputes=False, half=False, parts=1):
    model = Transformer(*sizes, recomputes).to(FIRST)

    def loss_of():
        tokens = torch.randint(sizes[0], batch).to(FIRST)
        with torch.autocast(tokens.device.type, torch.bfloat16, enabled=half):
            return F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())

    return stepper(model, torch.optim.AdamW(model.parameters()), loss_of, parts)


def classifier(model, optimizer_class, shape):
    model.to(FIRST)

    def loss_of():
        labels = torch.randint(10, shape[:1], device=FIRST)
        return F.cross_entropy(model(torch.randn(shape).to(FIRST)), labels)

    return stepper(model, optimizer_class(model.parameters()), loss_of)


def mlp():
    layers = nn.Linear(200, 512), nn.GELU(), nn.Dropout(0.1), nn.Linear(512, 10)
    return classifier(nn.Sequential(*layers), torch.optim.Adam, (128, 200))


def convolutional():
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(True), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, stride=2), nn.ReLU(), nn.ConvTranspose2d(32, 8, 2, stride=2)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 10)),
    )
    sgd = lambda weights: torch.optim.SGD(weights, 0.01, momentum=0.9)
    return classifier(model, sgd, (8, 3, 24, 24))


def encoder():
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    model = nn.Sequential(nn.TransformerEncoder(layer, 2), nn.Flatten(), nn.Linear(32 * 64, 10))
    return classifier(model, torch.optim.RMSprop, (8, 32, 64))


def recurrent():
    model = nn.GRU(32, 64, num_layers=2).to(FIRST)
    loss_of = lambda: model(torch.randn(12, 16, 32, device=FIRST))[0].square().mean()
    return stepper(model, torch.optim.Adam(model.parameters()), loss_of)


def pinn():
    layers = nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1)
    model = nn.Sequential(*layers).to(FIRST)

    def loss_of():
        x = torch.rand(500, 2, device=FIRST, requires_grad=True)
        u = model(2 * x - 1)
        (slope,) = torch.autograd.grad(u.sum(), x, create_graph=True)
        (curvature,) = torch.autograd.grad(slope[:, 1].sum(), x, create_graph=True)
        return (slope[:, 0] + u[:, 0] * slope[:, 1] - 0.01 * curvature[:, 1]).square().mean()

    return stepper(model, torch.optim.Adam(model.parameters()), loss_of)


def two_gpus():
    model = nn.ModuleList([nn.Linear(256, 512).to(FIRST), nn.Linear(512, 64).to(SECOND)])
    loss_of = lambda: model[1](model[0](torch.randn(64, 256, device=FIRST)).to(SECOND)).std()
    return stepper(model, torch.optim.AdamW(model.parameters()), loss_of)


SMALL = {
    "mlp": mlp,
    "convolutional": convolutional,
    "encoder": encoder,
    "recurrent": recurrent,
    "pinn": pinn,
    "two_gpus": two_gpus,
    "transformer": transformer,
    "recomputed": lambda: transformer(recomputes=True),
    "autocast_accumulated": lambda: transformer(half=True, parts=2),
}
MODELS = SMALL | {"7b": lambda: transformer((32000, 4096, 32, 11008, 34), (1, 2049))}


def measure(name):
    gc.collect()
    for index in range(GPUS):
        torch.cuda.reset_peak_memory_stats(index)
    step = MODELS[name]()
    for _ in range(STEPS):
        step()
    peaks = {f"cuda:{index}": torch.cuda.max_memory_allocated(index) for index in range(GPUS)}
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        step()
    return {"flops": counter.get_total_flops(), "peaks": peaks}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=MODELS)
    parser.add_argument("--measure", action="store_true")
    options = parser.parse_args()
    if options.measure:
        print(json.dumps({name: measure(name) for name in options.models}))
    else:
        for name in options.models:
            step = MODELS[name]()
            for _ in range(100):
                print(f"loss {step():.4f}")
