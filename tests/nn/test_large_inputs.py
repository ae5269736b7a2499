"""Operators at sizes for which they take another way than for the samples, against PyTorch."""

import math

import pytest
import torch

import rushlight


def sampled(mode, padding_mode):
    def call(t, x):
        grid = x[:, :2, :40, :30].movedim(1, -1)
        return t.nn.functional.grid_sample(x, grid, mode, padding_mode, align_corners=False)

    return call


def applied(name, *args, **kwargs):
    return lambda t, x: getattr(t.nn.functional, name)(x, *args, **kwargs)


def depthwise(t, x):
    return t.nn.functional.conv2d(x, x[0, :, None, :3, :3], padding=1, groups=x.shape[1])


IMAGES = 2, 8, 96, 90
CALLS = {
    "nearest": (IMAGES, applied("interpolate", scale_factor=(2, 3))),
    "nearest-exact": ((2, 4, 3000), applied("interpolate", 21000, mode="nearest-exact")),
    "nearest-uneven": (IMAGES, applied("interpolate", scale_factor=3.005)),
    "bilinear": ((1, 1, 3, 700), applied("interpolate", scale_factor=1.5, mode="bilinear")),
    "average": ((1, 1, 4, 900), applied("avg_pool2d", 3, 2, 1)),
    "long-average": ((1, 2, 9000), applied("avg_pool1d", 12, 5)),
    "reflect": ((2, 4, 5, 6), applied("pad", (2, -1, 0, 3), "reflect")),
    "replicate": (IMAGES, applied("pad", (1, 2, 3, 0), "replicate")),
    "unfold": ((1, 2, 50, 50), applied("unfold", 3, 2, 1)),
    "depthwise": (IMAGES, depthwise),
    "grid": (IMAGES, sampled("bilinear", "zeros")),
    "cubic-grid": (IMAGES, sampled("bicubic", "reflection")),
    "huber": (IMAGES, lambda t, x: t.nn.functional.smooth_l1_loss(x[0], x[1], beta=0.7)),
    "softshrink": (IMAGES, applied("softshrink", 0.3)),
}


@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients(name):
    (shape, call), found = CALLS[name], []
    for library in (rushlight, torch):
        library.manual_seed(0)
        x = library.rand(shape, dtype=library.float64).sub(0.5).mul(2.4).requires_grad_()
        output = call(library, x)
        output.backward(library.rand(output.shape, dtype=library.float64))
        found.append([torch.from_numpy(each.detach().numpy()) for each in (output, x.grad)])
    torch.testing.assert_close(*found, check_stride=True)


def test_ctc_over_many_frames(agree):
    def story(library):
        logits = library.randn(20, 3, 4, dtype=library.float64, requires_grad=True)
        targets = library.tensor([[1, 1, 3], [2, 3, 2], [3, 1, 1]])
        output = library.nn.functional.ctc_loss(
            logits.log_softmax(2), targets, [20, 7, 17], [3, 2, 0], reduction="none"
        )
        return output, library.autograd.grad(output.sum(), logits)

    agree(story)


def test_ctc_over_many_frames_under_transforms():
    def loss(scores):
        return rushlight.nn.functional.ctc_loss(scores, rushlight.tensor([1, 1]), [16], [2])

    scores = rushlight.arange(32, dtype=rushlight.float64).cos().view(16, 2).requires_grad_()
    assert rushlight.autograd.gradgradcheck(loss, [scores])
    losses = rushlight.vmap(loss)(rushlight.stack([scores, 2 * scores]))
    assert math.isclose(losses[1].item(), loss(2 * scores).item())
