"""Train with each sample's gradient clipped and noise added, as differential privacy needs.

rushlight run examples/per_sample_gradients.py
"""

import argparse

import torch
from torch import nn
from torch.func import functional_call, grad_and_value, vmap

BATCH, CLIP, NOISE, RATE = 128, 1.0, 0.5, 0.5


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--eager", action="store_true", help="do not compile the step")
    options = parser.parse_args()
    torch.manual_seed(0)
    teacher = torch.randn(16, 4)
    model = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 4))
    weights = {name: each.detach() for name, each in model.named_parameters()}

    def loss_of_one(weights, x, label):
        return nn.functional.cross_entropy(functional_call(model, weights, x), label)

    @torch.compile(disable=options.eager)
    def step(x, labels):
        gradients, losses = vmap(grad_and_value(loss_of_one), (None, 0, 0))(weights, x, labels)
        norms = sum(each.flatten(1).square().sum(1) for each in gradients.values()).sqrt()
        shares = (CLIP / norms).clamp(max=1)
        for name, weight in weights.items():
            total = torch.tensordot(shares, gradients[name], 1)
            weight.sub_(total + NOISE * CLIP * torch.randn_like(total), alpha=RATE / BATCH)
        return losses.mean()

    for number in range(options.steps):
        x = torch.randn(BATCH, 16)
        loss = step(x, (x @ teacher).argmax(1))
        if number < 10 or number % 50 == 49:
            print(f"step {number + 1}: loss {loss.item():.6g}")


if __name__ == "__main__":
    main()
