"""Results and gradients keep `channels_last` where PyTorch's do."""

import numpy as np
import pytest
import torch

import rushlight
from rushlight._subclasses import FakeTensorMode
from tests.compiler.replaying import assert_sizes_agree, replayed


def ranked(lib, name, x):
    return getattr(lib.nn.functional, f"{name}{x.ndim - 2}d")


def pad(mode):
    return lambda t, x, w: t.nn.functional.pad(x, (1, 2) * (x.ndim - 2), mode)


def unpooled(t, x, w):
    return t.nn.functional.max_unpool2d(*t.nn.functional.max_pool2d_with_indices(x, 2), 2)


ANY_RANK = {
    "conv": lambda t, x, w: ranked(t, "conv", x)(x, w, w.flatten()[:4], padding=1),
    "conv_by_weight": lambda t, x, w: ranked(t, "conv", x)(x.contiguous(), w, stride=2),
    "conv_by_input": lambda t, x, w: ranked(t, "conv", x)(x, w.contiguous()),
    "conv_in_float64": lambda t, x, w: ranked(t, "conv", x)(x.double(), w.double()),
    "conv_transpose": lambda t, x, w: ranked(t, "conv_transpose", x)(x, w),
    "max_pool": lambda t, x, w: ranked(t, "max_pool", x)(x, 2),
    "avg_pool": lambda t, x, w: ranked(t, "avg_pool", x)(x, 3, 2, 1),
    "adaptive_avg_pool": lambda t, x, w: ranked(t, "adaptive_avg_pool", x)(x, 4),
    "global_pool": lambda t, x, w: ranked(t, "adaptive_avg_pool", x)(x, 1),
    "adaptive_max_pool": lambda t, x, w: ranked(t, "adaptive_max_pool", x)(x, 4),
    "batch_norm": lambda t, x, w: t.nn.functional.batch_norm(x, None, None, training=True),
    "group_norm": lambda t, x, w: t.nn.functional.group_norm(x, 2),
    "instance_norm": lambda t, x, w: t.nn.functional.instance_norm(x),
    "cat": lambda t, x, w: t.cat([x, x * 2], 1),
    "cat_of_both": lambda t, x, w: t.cat([x, x.contiguous()], 1),
    "stack": lambda t, x, w: t.stack([x, x * 2]),
    "channel_shuffle": lambda t, x, w: t.nn.functional.channel_shuffle(x, 2),
    "pointwise": lambda t, x, w: x.relu() * x.sigmoid() + x.contiguous(),
    **{mode: pad(mode) for mode in ("constant", "reflect", "replicate", "circular")},
}
IMAGES = {
    "depthwise": lambda t, x, w: t.conv2d(x, w[:, :1], groups=4),
    "one_image": lambda t, x, w: t.conv2d(x[0], w),
    "with_gaps": lambda t, x, w: t.max_pool2d(x[..., ::2], 2),
    "unpool": unpooled,
    "nearest": lambda t, x, w: t.nn.functional.interpolate(x, scale_factor=2),
    "bilinear": lambda t, x, w: t.nn.functional.interpolate(x, 4, mode="bilinear"),
    "pixel_shuffle": lambda t, x, w: t.pixel_shuffle(t.pixel_unshuffle(x, 3), 2),
    "pixel_unshuffle": lambda t, x, w: t.pixel_unshuffle(x, 2),
    "constant_pad_nd": lambda t, x, w: t.constant_pad_nd(x, (1, -1)),
    "stack_of_images": lambda t, x, w: t.stack([x[0], x[1]]),
}
CALLS = ANY_RANK | IMAGES
CASES = [(name, 2) for name in CALLS] + [(name, 3) for name in ANY_RANK]


def operands(lib, rank, samples=2):
    generator, order = np.random.default_rng(0), (lib.channels_last, lib.channels_last_3d)[rank - 2]
    shapes = (samples, 4, *[6] * rank), (4, 4, *[3] * rank)
    tensors = [lib.tensor(generator.standard_normal(shape, np.float32)) for shape in shapes]
    return [each.contiguous(memory_format=order).requires_grad_() for each in tensors]


def outcome(lib, name, x, w):
    y = CALLS[name](lib, x, w)
    gradients = lib.autograd.grad(y, (x, w), y.detach().cos(), allow_unused=True)
    return [y.detach(), *(each for each in gradients if each is not None)]


def strides(tensors):
    return [each.stride() for each in tensors]


@pytest.mark.parametrize(("name", "rank"), CASES)
def test_strides_and_values_for_real_and_fake_tensors(name, rank):
    ours, theirs = (outcome(lib, name, *operands(lib, rank)) for lib in (rushlight, torch))
    assert strides(ours) == strides(theirs)
    for actual, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), rtol=1e-3, atol=1e-3)
    with FakeTensorMode():
        assert strides(outcome(rushlight, name, *operands(rushlight, rank))) == strides(theirs)


def network(lib):
    nn = lib.nn
    layers = nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(4, 8, 1)
    more = nn.PixelShuffle(2), nn.GroupNorm(1, 2), nn.Upsample(scale_factor=2), nn.ZeroPad2d(1)
    return nn.Sequential(*layers, *more).to(memory_format=lib.channels_last)


def test_a_converted_network_when_compiled_and_with_new_sizes():
    def step_for(lib):
        model = network(lib)

        def step(x):
            y = model(x)
            return y.detach(), *lib.autograd.grad(y.square().sum(), list(model.parameters()))

        return step

    step, images = step_for(rushlight), lambda count: (rushlight.randn(count, 4, 6, 6),)
    fast = replayed(step, lambda: images(2))
    assert strides(fast(*images(2))) == strides(step_for(torch)(torch.randn(2, 4, 6, 6)))
    assert assert_sizes_agree(step, images, range(2, 12), fast, rtol=1e-3, atol=1e-3) > 2


def test_transforms_agree_with_the_contiguous_format():
    def curvatures(x, w):
        def loss(x):
            y = rushlight.max_pool2d(rushlight.conv2d(x[None], w, padding=1), 2)
            return rushlight.cat([y, y.sin()], 1).square().sum()

        along = lambda x: rushlight.func.jvp(rushlight.func.grad(loss), (x,), (x.cos(),))
        return rushlight.vmap(along)(x)

    x, w = (each.double() for each in operands(rushlight, 2))
    rushlight.testing.assert_close(curvatures(x, w), curvatures(x.contiguous(), w.contiguous()))
