"""Steps with other widths, batches, activations, layers and dtypes than those in `workloads`."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor, nn
from workloads import Step, derivative, integers, normal, seeded, training, uniform

Layer = Callable[[int], nn.Module]
Equation = Callable[[Tensor, Tensor, Tensor], Tensor]


class Sine(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.sin()


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class LayerNorm(nn.LayerNorm):
    """Written out, because the third derivative of PyTorch's own fails its `gradcheck`."""

    def forward(self, x: Tensor) -> Tensor:
        centred = x - x.mean(-1, keepdim=True)
        scale = (centred.square().mean(-1, keepdim=True) + self.eps).rsqrt()
        return centred * scale * self.weight + self.bias


def plain(activation: Callable[[], nn.Module]) -> Layer:
    return lambda width: nn.Sequential(nn.Linear(width, width), activation())


def residual(width: int) -> nn.Module:
    return Residual(nn.Linear(width, width), nn.Tanh())


def normalised(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), LayerNorm(width), nn.Tanh())


def burgers(u: Tensor, x: Tensor, t: Tensor) -> Tensor:
    u_x = derivative(u, x)
    return derivative(u, t) + u * u_x - 0.01 / math.pi * derivative(u_x, x)


def plate(w: Tensor, x: Tensor, y: Tensor) -> Tensor:
    for _ in range(2):
        w = derivative(derivative(w, x), x) + derivative(derivative(w, y), y)
    return w - torch.sin(math.pi * x) * torch.sin(math.pi * y)


def pinn(
    rng: Generator,
    equation: Equation = burgers,
    layer: Layer | None = None,
    width: int = 20,
    depth: int = 7,
    rows: int = 10_000,
    dtype: torch.dtype = torch.float32,
) -> Step:
    hidden = [(layer or plain(nn.Tanh))(width) for _ in range(depth)]
    net = nn.Sequential(nn.Linear(2, width), nn.Tanh(), *hidden, nn.Linear(width, 1))
    net = seeded(rng, net).to(dtype)
    x, y = (uniform(rng, rows, 1).to(dtype).requires_grad_() for _ in range(2))

    def loss() -> Tensor:
        u = net(torch.cat([x, y], dim=1))
        return equation(u, x, y).pow(2).mean() + (u - x.detach()).pow(2).mean()

    return training(loss, torch.optim.Adam(net.parameters(), lr=1e-4))


burgers_wide = partial(pinn, width=128, depth=3, rows=4000)
burgers_odd_sizes = partial(pinn, width=50, depth=4, rows=2777)
burgers_sine = partial(pinn, layer=plain(Sine))
burgers_gelu = partial(pinn, layer=plain(nn.GELU))
burgers_residual = partial(pinn, layer=residual)
burgers_layer_norm = partial(pinn, layer=normalised)
burgers_float64 = partial(pinn, dtype=torch.float64)
plate_silu = partial(pinn, equation=plate, layer=plain(nn.SiLU), width=32, depth=2, rows=1000)
plate_float64 = partial(pinn, equation=plate, width=32, depth=2, rows=1000, dtype=torch.float64)


def residual_convnet(rng: Generator) -> Step:
    """Strided convolutions, batch norm and residual blocks on 32 colour images of 32 x 32."""

    def unit(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        return [convolution, nn.BatchNorm2d(outputs), nn.SiLU()]

    stages = [
        nn.Sequential(*unit(i, o, 2 if i > 3 else 1), Residual(*unit(o, o, 1)))
        for i, o in pairwise([3, 16, 32, 64])
    ]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    net = seeded(rng, nn.Sequential(*stages, *head))
    images, labels = normal(rng, 32, 3, 32, 32), integers(rng, 10, 32)
    optimizer = torch.optim.SGD(net.parameters(), lr=1e-2, momentum=0.9)
    return training(lambda: F.cross_entropy(net(images), labels), optimizer)
