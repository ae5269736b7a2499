"""One eager call at a time, forward and backward, on small and large tensors, beside PyTorch.

The libraries take turns in fresh processes. A figure is Rushlight's time over PyTorch's.
"""

import argparse
import importlib
import json
import runpy
import statistics
import subprocess
import sys
import time

import numpy as np

SECONDS_PER_CALL = 0.06


def table(torch, size):
    """Calls of the library that `torch` is, on operands of about size x size elements."""
    F = torch.nn.functional
    rng = np.random.default_rng(0)
    normal = lambda *shape: torch.tensor(
        rng.standard_normal(shape, dtype=np.float32), requires_grad=True
    )
    side = max(size // 8, 2)
    x, y, vector = normal(size, size), normal(size, size), normal(size)
    positive = torch.tensor(rng.random((size, size), dtype=np.float32) + 0.1, requires_grad=True)
    rows = torch.tensor(rng.integers(size, size=4 * size))
    places = torch.tensor(rng.integers(size, size=(size, size)))
    labels = torch.tensor(rng.integers(size, size=size))
    mask = torch.tensor(rng.random((size, size)) < 0.5)
    tall = normal(4 * size, size)
    pixels = max(size // 16, 4)
    images = normal(max(size // 64, 1), 16, pixels, pixels)
    filters = normal(16, 16, 3, 3)
    depthwise = normal(16, 1, 3, 3)
    channels = normal(16)
    volumes = normal(2, 8, max(pixels // 2, 3), max(pixels // 2, 3), max(pixels // 2, 3))
    filters_3d = normal(8, 8, 3, 3, 3)
    signals = normal(8, 16, size)
    filters_1d = normal(16, 16, 5)
    grid = torch.tensor(
        rng.random((len(images), pixels, pixels, 2), dtype=np.float32) * 2 - 1, requires_grad=True
    )
    square = rng.standard_normal((side, side)).astype(np.float32)
    definite = torch.tensor(
        square @ square.T + side * np.eye(side, dtype=np.float32), requires_grad=True
    )
    sides = normal(side, side)
    squares = rng.standard_normal((4 * size, 3, 3)).astype(np.float32)
    stack = torch.tensor(
        squares @ squares.transpose(0, 2, 1) + np.eye(3, dtype=np.float32), requires_grad=True
    )
    points = normal(4 * size, 3)
    others = normal(4 * size, 3)
    heads = normal(2, 4, max(size // 2, 4), 32)
    constant = x.detach()
    edges = torch.linspace(-3, 3, 100)
    brain = constant.bfloat16().requires_grad_()
    half = constant.half().requires_grad_()
    complex_ = torch.complex(constant, y.detach()).requires_grad_()
    double = constant.double().requires_grad_()
    lstm, gru = torch.nn.LSTM(32, 64), torch.nn.GRU(32, 64)
    steps = normal(max(size // 16, 2), 16, 32)
    attention = torch.nn.MultiheadAttention(32, 4)
    distributions = torch.distributions
    return {
        "add": lambda: x + y,
        "add_row": lambda: x + vector,
        "mul_transposed": lambda: x * y.T,
        "div": lambda: x / positive,
        "pow": lambda: positive**1.5,
        "exp": lambda: x.exp(),
        "log": lambda: positive.log(),
        "sin": lambda: x.sin(),
        "tanh64": lambda: double.tanh(),
        "sigmoid": lambda: x.sigmoid(),
        "erf": lambda: x.erf(),
        "lgamma": lambda: positive.lgamma(),
        "atan2": lambda: torch.atan2(x, y),
        "where": lambda: torch.where(mask, x, y),
        "clamp": lambda: x.clamp(-1, 1),
        "masked_fill": lambda: x.masked_fill(mask, 0),
        "relu": lambda: F.relu(x),
        "gelu": lambda: F.gelu(x),
        "silu": lambda: F.silu(x),
        "elu": lambda: F.elu(x),
        "softplus": lambda: F.softplus(x),
        "mish": lambda: F.mish(x),
        "leaky_relu": lambda: F.leaky_relu(x),
        "hardswish": lambda: F.hardswish(x),
        "glu": lambda: F.glu(x),
        "dropout": lambda: F.dropout(x, 0.1),
        "sum0": lambda: x.sum(0),
        "mean1": lambda: x.mean(1),
        "var": lambda: x.var(1),
        "max_dim": lambda: x.max(1)[0],
        "amax0": lambda: x.amax(0),
        "argmax": lambda: constant.argmax(1),
        "norm": lambda: x.norm(dim=1),
        "prod": lambda: positive.prod(1),
        "logsumexp": lambda: x.logsumexp(1),
        "softmax": lambda: x.softmax(1),
        "softmax0": lambda: x.softmax(0),
        "cumsum": lambda: x.cumsum(1),
        "cumprod": lambda: positive.cumprod(1),
        "logcumsumexp": lambda: x.logcumsumexp(1),
        "median": lambda: x.median(1)[0],
        "sort": lambda: x.sort(1)[0],
        "topk": lambda: x.topk(3, 1)[0],
        "quantile": lambda: x.quantile(0.3, 1),
        "unique": lambda: places.unique(return_inverse=True)[1],
        "bucketize": lambda: torch.bucketize(constant, edges),
        "bincount": lambda: places.flatten().bincount(),
        "nonzero": lambda: mask.nonzero(),
        "index_rows": lambda: x[rows],
        "index_mask": lambda: x[mask],
        "index_pairs": lambda: x[places, places.T],
        "gather": lambda: x.gather(1, places),
        "index_add": lambda: torch.zeros(size, size).index_add(0, rows, tall),
        "scatter_add": lambda: torch.zeros(size, size).scatter_add(0, places, x),
        "scatter_amax": lambda: torch.zeros(size, size).scatter_reduce(0, places, x, "amax"),
        "index_put": lambda: torch.zeros(size, size).index_put((rows,), tall, accumulate=True),
        "embedding": lambda: F.embedding(rows, x),
        "one_hot": lambda: F.one_hot(labels, size),
        "repeat_interleave": lambda: x.repeat_interleave(2, 0),
        "cat": lambda: torch.cat([x, y], 1),
        "stack": lambda: torch.stack([x, y], -1),
        "unbind": lambda: torch.stack(x.unbind(0)),
        "contiguous": lambda: x.T.contiguous(),
        "roll": lambda: x.roll(1, 1),
        "flip": lambda: x.flip(1),
        "tril": lambda: x.tril(),
        "pad_reflect": lambda: F.pad(images, (1, 1, 1, 1), mode="reflect"),
        "pad_circular": lambda: F.pad(images, (1, 1, 1, 1), mode="circular"),
        "mm": lambda: x @ y,
        "mm64": lambda: double @ double,
        "mm_bf16": lambda: brain[:side] @ brain,
        "mv": lambda: x @ vector,
        "bmm3": lambda: stack @ stack,
        "einsum": lambda: torch.einsum("bi,bij,bj->b", points, stack, others),
        "cross": lambda: torch.linalg.cross(points, others),
        "cdist": lambda: torch.cdist(points[:size], others[:size]),
        "pdist": lambda: F.pdist(points[:size]),
        "cosine": lambda: F.cosine_similarity(x, y),
        "normalize": lambda: F.normalize(x),
        "cholesky": lambda: torch.linalg.cholesky(definite),
        "solve": lambda: torch.linalg.solve(definite, sides),
        "eigh": lambda: torch.linalg.eigh(definite)[0],
        "svd": lambda: torch.linalg.svd(definite)[1],
        "qr": lambda: torch.linalg.qr(definite)[1],
        "matrix_exp": lambda: torch.linalg.matrix_exp(stack * 0.1),
        "inv3": lambda: torch.linalg.inv(stack),
        "det3": lambda: torch.linalg.det(stack),
        "eigh3": lambda: torch.linalg.eigh(stack)[0],
        "svd3": lambda: torch.linalg.svdvals(stack),
        "cholesky3": lambda: torch.linalg.cholesky(stack),
        "triangular3": lambda: torch.linalg.solve_triangular(stack, points[..., None], upper=False),
        "rfft2": lambda: torch.fft.irfft2(torch.fft.rfft2(x)),
        "complex_mul": lambda: (complex_ * complex_.conj()).real,
        "half_chain": lambda: (half * half + half).tanh(),
        "bf16_chain": lambda: (brain * brain + brain).tanh(),
        "conv1d": lambda: F.conv1d(signals, filters_1d, padding=2),
        "conv2d": lambda: F.conv2d(images, filters, padding=1),
        "conv_depthwise": lambda: F.conv2d(images, depthwise, padding=1, groups=16),
        "conv3d": lambda: F.conv3d(volumes, filters_3d, padding=1),
        "conv_transpose": lambda: F.conv_transpose2d(images, filters, stride=2),
        "max_pool": lambda: F.max_pool2d(images, 3, 2, 1),
        "avg_pool": lambda: F.avg_pool2d(images, 2),
        "adaptive_pool": lambda: F.adaptive_avg_pool2d(images, 3),
        "nearest": lambda: F.interpolate(images, scale_factor=2),
        "bilinear": lambda: F.interpolate(images, scale_factor=2, mode="bilinear"),
        "grid_sample": lambda: F.grid_sample(images, grid, align_corners=False),
        "unfold": lambda: F.unfold(images, 3),
        "batch_norm": lambda: F.batch_norm(images, None, None, channels, channels, True),
        "group_norm": lambda: F.group_norm(images, 4, channels, channels),
        "layer_norm": lambda: F.layer_norm(x, (size,), vector, vector),
        "rms_norm": lambda: F.rms_norm(x, (size,), vector),
        "attention": lambda: F.scaled_dot_product_attention(heads, heads, heads, is_causal=True),
        "multihead": lambda: attention(steps, steps, steps)[0],
        "lstm": lambda: lstm(steps)[0],
        "gru": lambda: gru(steps)[0],
        "mse": lambda: F.mse_loss(x, y),
        "cross_entropy": lambda: F.cross_entropy(x, labels),
        "bce_logits": lambda: F.binary_cross_entropy_with_logits(x, mask.float()),
        "huber": lambda: F.huber_loss(x, y),
        "kl_div": lambda: F.kl_div(x, positive, reduction="batchmean"),
        "rand": lambda: torch.rand(size, size),
        "randn": lambda: torch.randn(size, size),
        "randint": lambda: torch.randint(10, (size, size)),
        "randperm": lambda: torch.randperm(size * size),
        "multinomial": lambda: torch.multinomial(positive.detach(), 1),
        "poisson": lambda: torch.poisson(positive.detach()[: side // 2]),
        "gamma_rsample": lambda: distributions.Gamma(positive[: side // 4 + 1], 1.0).rsample(),
        "normal_log_prob": lambda: distributions.Normal(x, positive).log_prob(y),
    }


def seconds(torch, call) -> float:
    def once() -> float:
        began = time.perf_counter()
        result = call()
        if result.requires_grad:
            result.backward(torch.ones_like(result))
        return time.perf_counter() - began

    times = [once() for _ in range(4)]  # a kernel may be built at one of its first uses
    deadline = time.perf_counter() + SECONDS_PER_CALL
    while time.perf_counter() < deadline:
        times.append(once())
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[16, 1024])
    parser.add_argument("--file", default=__file__, help="a file that defines `table`")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--json", metavar="FILE")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        torch, make = importlib.import_module(args.measure), runpy.run_path(args.file)["table"]
        times = {
            size: {name: seconds(torch, call) for name, call in make(torch, size).items()}
            for size in args.sizes
        }
        print(json.dumps(times))
        return
    runs = {"torch": [], "rushlight": []}
    for library in [*runs] * args.rounds:
        command = [sys.executable, *sys.argv, "--measure", library]
        runs[library].append(json.loads(subprocess.check_output(command)))
    ratios = {}
    for size, calls in runs["torch"][0].items():
        best = {k: [min(run[size][k] for run in each) for each in runs.values()] for k in calls}
        row = ratios[size] = {k: ours / theirs for k, (theirs, ours) in best.items()}
        print(f"n = {size}: {statistics.geometric_mean(row.values()):.2f} in the geometric mean")
        print(*(f"{k} {row[k]:.1f}" for k in sorted(row, key=row.get, reverse=True)), sep=", ")
    if args.json:
        with open(args.json, "w") as file:
            json.dump(ratios, file, indent=1)


if __name__ == "__main__":
    main()
