"""Plain PyTorch training programs, for `benchmarks/plan.py` and the tests of `rushlight plan`.

With `--measure`, it prints JSON, with a figure for each model named: the FLOPs of a step, the peak
by PyTorch's `MemTracker` on fake tensors, or the peaks of the allocator on a real GPU.
"""

import argparse
import functools
import gc
import itertools
import json

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

STEPS = 3
DEVICE = "cuda:0" if torch.cuda.is_available() else "cpu"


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


class Training:
    def __init__(self, model, optimizer, loss_of, parts=1):
        self.model, self.optimizer, self.loss_of, self.parts = model, optimizer, loss_of, parts

    def step(self, before_pass=lambda: None):
        self.optimizer.zero_grad()
        for _ in range(self.parts):
            before_pass()
            loss = self.loss_of() / self.parts
            loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        return loss


def transformer(sizes=(500, 64, 4, 176, 2), batch=(4, 48), recomputes=False, half=False, parts=1):
    model = Transformer(*sizes, recomputes)

    def loss_of():
        tokens = torch.randint(sizes[0], batch).to(DEVICE)
        with torch.autocast(tokens.device.type, torch.bfloat16, enabled=half):
            return F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())

    return Training(model, torch.optim.AdamW(model.parameters()), loss_of, parts)


def classifier(model, optimizer_class, shape):
    def loss_of():
        labels = torch.randint(10, shape[:1], device=DEVICE)
        return F.cross_entropy(model(torch.randn(shape).to(DEVICE)), labels)

    return Training(model, optimizer_class(model.parameters()), loss_of)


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


def pinn():
    layers = nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1)
    model = nn.Sequential(*layers)

    def loss_of():
        x = torch.rand(500, 2, device=DEVICE, requires_grad=True)
        u = model(2 * x - 1)
        (slope,) = torch.autograd.grad(u.sum(), x, create_graph=True)
        (curvature,) = torch.autograd.grad(slope[:, 1].sum(), x, create_graph=True)
        return (slope[:, 0] + u[:, 0] * slope[:, 1] - 0.01 * curvature[:, 1]).square().mean()

    return Training(model, torch.optim.Adam(model.parameters()), loss_of)


def from_config(name, half, recomputes):
    """A model of transformers. The language models have four layers of their usual width."""
    import transformers as hf

    language = {"num_hidden_layers": 4, "use_cache": False}
    llama = {"hidden_size": 1024, "intermediate_size": 2816, "vocab_size": 8000}
    llama |= {"num_attention_heads": 16, "num_key_value_heads": 4}
    auto, config, batch = {
        "gpt": (hf.AutoModelForCausalLM, hf.GPT2Config(**language), (8, 512)),
        "llama": (hf.AutoModelForCausalLM, hf.LlamaConfig(**language, **llama), (4, 1024)),
        "bert": (hf.AutoModelForSequenceClassification, hf.BertConfig(**language), (16, 512)),
        "resnet": (hf.AutoModelForImageClassification, hf.ResNetConfig(), (32, 3, 224, 224)),
    }[name]
    model = auto.from_config(config).train()
    if recomputes and name == "resnet":
        for layer in (each for stage in model.resnet.encoder.stages for each in stage.layers):
            layer.forward = functools.partial(checkpoint, layer.forward, use_reentrant=False)
    elif recomputes:
        model.gradient_checkpointing_enable({"use_reentrant": False})

    # Without padding, transformers makes a mask for PyTorch's fake tensors, and none for real ones.
    padding = {}
    if name != "resnet":
        is_token = torch.arange(batch[1], device=DEVICE) < batch[1] - 5
        padding = {"attention_mask": is_token.repeat(batch[0], 1)}

    def loss_of():
        draw = torch.randn if name == "resnet" else functools.partial(torch.randint, 1000)
        x = draw(batch, device=DEVICE)
        labels = x if name in ("gpt", "llama") else torch.randint(2, batch[:1], device=DEVICE)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=half):
            return model(x, labels=labels, **padding).loss

    return Training(model, torch.optim.AdamW(model.parameters(), foreach=True), loss_of)


MODELS = {
    "convolutional": convolutional,
    "encoder": encoder,
    "pinn": pinn,
    "recomputed": lambda: transformer(recomputes=True),
    "autocast_accumulated": lambda: transformer(half=True, parts=2),
    "7b": lambda: transformer((32000, 4096, 32, 11008, 34), (1, 2049)),
}
MODELS |= {
    name + half + recomputes: functools.partial(from_config, name, bool(half), bool(recomputes))
    for name, half, recomputes in itertools.product(
        ("gpt", "llama", "bert", "resnet"), ("", "+autocast"), ("", "+checkpointing")
    )
}


def built(name):
    with torch.device(DEVICE):
        return MODELS[name]()


def flops(name):
    training = built(name)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        training.step()
    return counter.get_total_flops()


def tracked(name):
    from torch._subclasses import FakeTensorMode
    from torch.distributed._tools.mem_tracker import MemTracker

    with FakeTensorMode(allow_non_fake_inputs=True):
        training, tracker = built(name), MemTracker()
        tracker.track_external(training.model, training.optimizer)
        with tracker:
            for _ in range(2):
                training.step(tracker.reset_mod_stats)
    return tracker.get_tracker_snapshot("peak")[torch.device(DEVICE)]["Total"]


def allocated(name):
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    training = built(name)
    for _ in range(STEPS):
        training.step()
    return torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()


if __name__ == "__main__":
    measures = {each.__name__: each for each in (flops, tracked, allocated)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=MODELS)
    parser.add_argument("--measure", choices=measures)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps({name: measures[options.measure](name) for name in options.models}))
    else:
        for name in options.models:
            training = built(name)
            for _ in range(100):
                print(f"loss {training.step().item():.4f}")
