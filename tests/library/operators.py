"""Operators whose kernels are NumPy's, defined on either library."""

import numpy as np


def sine(lib, space, *, has_fake=True, has_vmap=False, calls=None):
    """`scale * sin(x + phase)`. Its backward calls it again, so every order needs the formula."""

    @lib.library.custom_op(f"{space}::sine", mutates_args=())
    def op(x: lib.Tensor, scale: float = 1.0, *, phase: float = 0.0) -> lib.Tensor:
        if calls is not None:
            calls.append(tuple(x.shape))
        values = np.asarray(scale * np.sin(x.cpu().numpy() + phase))
        return lib.from_numpy(values).to(x.device)

    def setup_context(ctx, inputs, keyword_only_inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.scale, ctx.phase = inputs[1], keyword_only_inputs["phase"]

    def backward(ctx, gradient):
        return gradient * op(*ctx.saved_tensors, ctx.scale, phase=ctx.phase + np.pi / 2), None

    op.register_autograd(backward, setup_context=setup_context)
    if has_fake:
        op.register_fake(lambda x, scale=1.0, *, phase=0.0: lib.empty_like(x))
    if has_vmap:
        op.register_vmap(lambda info, dims, *args, **kwargs: (op(*args, **kwargs), dims[0]))
    return op


def scaled(lib, space):
    """Lists, an optional, and results of several dtypes."""

    @lib.library.custom_op(f"{space}::scaled", mutates_args=())
    def op(
        xs: list[lib.Tensor], by: lib.Tensor, bias: lib.Tensor | None = None
    ) -> tuple[lib.Tensor, lib.Tensor, lib.Tensor]:
        total = sum(x.numpy() for x in xs) * by.numpy() + (0 if bias is None else bias.numpy())
        return tuple(map(lib.tensor, (total > 0, total, total.argmax(-1))))

    @op.register_fake
    def _(xs, by, bias=None):
        positions = by.new_empty(by.shape[:-1], dtype=lib.int64)
        return by.new_empty(by.shape, dtype=lib.bool), by.new_empty(by.shape), positions

    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[1], *inputs[0])
        ctx.has_bias = inputs[2] is not None

    def backward(ctx, _, gradient, __):
        by, *xs = ctx.saved_tensors
        parts = [gradient * by if is_needed else None for is_needed in ctx.needs_input_grad[0]]
        return parts, gradient * sum(xs), *[gradient] * ctx.has_bias

    op.register_autograd(backward, setup_context=setup_context)
    return op


def accumulate(lib, space):
    @lib.library.custom_op(f"{space}::accumulate", mutates_args=["total"])
    def op(total: lib.Tensor, x: lib.Tensor, times: int = 1) -> None:
        total.numpy()[...] += times * x.numpy()

    return op
