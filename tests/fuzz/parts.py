"""The pieces of source text that training programs are put together from.

Widths are the same everywhere, so that programs share kernels. Every piece keeps values near 1 and
away from kinks, ties and small divisors, so that rounding stays rounding.
"""

from typing import NamedTuple


class Block(NamedTuple):
    """Lines of `forward` that turn `h`, of n × 4, into another, and the layer that they call."""

    lines: str
    layer: str = ""
    needs_batch: bool = False  # it mixes rows or uses their ids, so it cannot take one sample
    is_transformable: bool = True  # `torch.func` can take it
    max_order: int = 3  # of the derivatives in a loss


SMOOTH = ["h.tanh()", "h.sin()", "h.sigmoid()", "F.softplus(h)", "F.gelu(h)", "F.silu(h)"]
KINKED = [
    "F.relu(h)",
    "F.leaky_relu(h, 0.2)",
    "F.hardtanh(h, -0.4, 0.6)",
    "h.abs()",
    "h.clamp(min=-0.2)",
    "torch.where(h > 0.1, h, 0.5 * h)",
    "torch.maximum(h, 0.3 * h + 0.1)",
]

# PyTorch's fused norms are right only to second order, and the loss's own gradient is one more.
_FUSED = {"is_transformable": False, "max_order": 1}
NORMS = [
    Block("h = LAYER(h)", "nn.LayerNorm(4, eps=0.1)", **_FUSED),
    Block("h = LAYER(h)", "nn.BatchNorm1d(4, eps=0.1)", needs_batch=True, **_FUSED),
    Block("h = LAYER(h)", "nn.RMSNorm(4, eps=0.1)", **_FUSED),
    Block("h = (h - h.mean(1, keepdim=True)) * (h.var(1, keepdim=True) + 0.1).rsqrt()"),
    Block("h = h.softmax(1) + 0.5 * h"),
]
LAYERS = [
    Block("h = LAYER(h)\nh = ACTIVATION", "nn.Linear(4, 4)"),
    Block("skip = h\nh = LAYER(h)\nh = skip + ACTIVATION", "nn.Linear(4, 4, bias=False)"),
    Block("h = h + LAYER(ids)", "nn.Embedding(5, 4)", needs_batch=True),
    Block("h = h * LAYER(ids)", "nn.Embedding(5, 4, padding_idx=0)", needs_batch=True),
    Block("h = LAYER(h)", "nn.Dropout(0.25)", is_transformable=False),
]
MESSAGES = [
    Block(
        "h = h.index_add(0, edges[1], LAYER(h[edges[0]]).tanh(), alpha=0.5)",
        "nn.Linear(4, 4)",
        needs_batch=True,
    ),
    Block(
        "sent = h.index_select(0, edges[0]) - h[edges[1]]\n"
        "h = h + 0.5 * torch.zeros_like(h).index_add_(0, edges[1], sent)",
        needs_batch=True,
    ),
    Block("h = h - 0.2 * h.new_zeros(5, 4).index_add(0, ids, h)[ids]", needs_batch=True),
]
WINDOWS = [
    Block(
        "h = F.max_pool1d(LAYER(h[:, None]), 2).flatten(1)",
        "nn.Conv1d(1, 2, 3, padding=1)",
        is_transformable=False,
    ),
    Block(
        "h = F.avg_pool2d(LAYER(h.reshape(len(h), 1, 2, 2)), 2, 1).flatten(1)",
        "nn.Conv2d(1, 1, 2, padding=1)",
    ),
    Block(
        "h = F.max_pool2d(LAYER(h.reshape(len(h), 1, 2, 2)), 2).flatten(1)",
        "nn.Conv2d(1, 4, 3, padding=1)",
    ),
]
VIEWS = [
    Block("h = h.clone()\nh[:, :2].mul_(0.5)"),
    Block("h = h.clone()\nh.t()[1::2].sin_()"),
    Block("g = h.clone()\ng[:, 0] = h[:, 3] * h[:, 1]\nh = g"),
    Block("g = h.clone()\ng[1:].add_(h[:-1], alpha=0.5)\nh = g", needs_batch=True),
    Block("h = h.contiguous().clone()\nh.view(len(h), 2, 2).diagonal(0, 1, 2).add_(0.3)"),
    Block("a, b = h.chunk(2, 1)\nh = torch.cat([b, a * b.cos()], 1)"),
]
MASKS = [
    Block("h = h.masked_fill((ids == 1)[:, None], 0.35)", needs_batch=True),
    Block(
        "chosen, h = ids > 1, h.clone()\nh[chosen] = 0.5 * h[chosen]",
        needs_batch=True,
        is_transformable=False,
    ),
]
BLOCKS = [NORMS, LAYERS, LAYERS, MESSAGES, WINDOWS, VIEWS, MASKS]

# Each has the outputs `y` and the targets `t`, both n × 2, and gives a sum.
LOSSES = [
    "loss = (y - t).square().sum()",
    "loss = F.mse_loss(y, t, reduction='sum')",
    "loss = F.smooth_l1_loss(y, t, reduction='sum')",
    "loss = F.cross_entropy(y, ids % 2, reduction='sum')",
    "loss = F.binary_cross_entropy_with_logits(y, t.abs(), reduction='sum')",
    "loss = (y - t)[t[:, 0] > -0.5].square().sum()",
    "rows = (y[:, 0] > t[:, 0] - 0.5).nonzero()[:, 0]\nloss = (y[rows] - t[rows]).square().sum()",
]

# Each gives a derivative `d` of the network by `x`, or by its parameters.
TRANSFORMS = [
    "d = func.grad(lambda x: model(x, ids, edges).sum())(x)",
    "d = func.jvp(lambda x: model(x, ids, edges), (x,), (x.cos(),))[1]",
    "d = func.vjp(lambda x: model(x, ids, edges), x)[1](t)[0]",
    "d = func.jvp(func.grad(lambda x: model(x, ids, edges).sum()), (x,), (x.cos(),))[1]",
    "d = func.grad(\n"
    "    lambda w: func.functional_call(model, {'first.weight': w}, (x, ids, edges)).sum()\n"
    ")(model.first.weight)",
]
SAMPLE_TRANSFORMS = [
    f"d = func.vmap(func.{transform}(lambda row: model(row[None], ids, edges).sum()))(x)"
    for transform in ("grad", "jacrev", "jacfwd", "hessian")
]

# Writes to what outlives the step. `state` is 5 × 4, `window` is a view of it, `seen` counts in
# integers, `k` is a 0-dim index, and `v` has 4 elements.
WRITES = [
    "state.mul_(0.75).add_(v, alpha=0.25)",
    "state[k] = v",
    "state[k].add_(v, alpha=0.1)",
    "row = state[k]\nstate.mul_(0.9)\nrow.sub_(0.1 * v)\nout.append(row)",
    "state.t()[1:3].mul_(0.5)",
    "window.lerp_(v[::2], 0.25)",
    "window.copy_(window.flip(0))",
    "state.diagonal().copy_(v)",
    "state[1:] = state[:-1].clone()\nstate[0] = v",
    "state.index_add_(0, ids, 0.1 * v.expand(len(ids), 4))",
    "state.masked_fill_(state > 0.77, 0.1)",
    "state[state < -0.61] = 0.2",
    "seen.index_add_(0, ids, torch.ones_like(ids))",
    "seen[k] += 1",
    "out.append(state[2])",
    "t[:, 1].mul_(0.5)\nout.append(t)",
    "model.carried = 0.5 * model.carried + 0.1 * v",
    "if v.sum() > 0.05:\n    window.mul_(0.5)\nelse:\n    state[0].add_(0.1)",
]

# Each fails when the 0-dim integer `fault` is 1, and otherwise gives a scalar `extra`.
HAZARDS = [
    "extra = state[k + 5 * fault].sum()",
    "extra = state[ids + 5 * fault].sum()",
    "extra = F.embedding(ids + 5 * fault, state).sum()",
    "extra = y.gather(1, (y[:, :1] > 0.03).long() + 2 * fault).sum()",
    "extra = y[:, (v[:2].abs() + 2 * fault).long()].sum()",
    "extra = F.cross_entropy(y, ids % 2 + 2 * fault, reduction='sum')",
    "state[(k + 5 * fault)[None]] = v\nextra = state.sum()",
    "eye = torch.eye(2, dtype=torch.float64)\n"
    "gram = y.t() @ y / (len(y) + 1) + (1 - 1000 * fault) * eye\n"
    "extra = torch.linalg.cholesky(gram).sum()",
    "torch.linalg.cholesky(torch.diag(v + 2 - 4 * fault))\nextra = v.sum()",
    "extra = ((seen + 7) // (2 - 2 * fault)).sum().double().cos()",
    "extra = ((9 * v).long() % (3 - 3 * fault)).sum().double()",
]

# A large `eps` keeps a gradient that is zero but for rounding from becoming a full step.
OPTIMIZERS = [
    "SGD(PARAMETERS, lr=0.05, weight_decay=0.1)",
    "SGD(PARAMETERS, lr=0.02, momentum=0.8, nesterov=True, weight_decay=0.1)",
    "Adam(PARAMETERS, lr=0.02, eps=1e-3, weight_decay=0.1)",
    "Adam(PARAMETERS, lr=0.02, eps=1e-3, amsgrad=True)",
    "AdamW(PARAMETERS, lr=0.02, eps=1e-3, weight_decay=0.1)",
    "RMSprop(PARAMETERS, lr=0.005, eps=1e-2, momentum=0.5, weight_decay=0.1)",
    "Adagrad(PARAMETERS, lr=0.05, eps=1e-2, weight_decay=0.1)",
    "Adamax(PARAMETERS, lr=0.02, eps=1e-3, weight_decay=0.1)",
]
