"""Custom Functions in every style that the transforms must carry."""

import rushlight
from rushlight.autograd import Function
from rushlight.func import jvp


def saving(ctx, *tensors):
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


class SavesInput(Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda x: x.sin())
    setup_context = staticmethod(lambda ctx, inputs, output: saving(ctx, *inputs))
    backward = jvp = staticmethod(lambda ctx, g: g * ctx.saved_tensors[0].cos())


class SavesOutput(Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda x: x.exp())
    setup_context = staticmethod(lambda ctx, inputs, output: saving(ctx, output))
    backward = jvp = staticmethod(lambda ctx, g: g * ctx.saved_tensors[0])


class TakesContext(Function):
    """Saves an intermediate that is constant, as an attribute and as a saved tensor."""

    @staticmethod
    def forward(ctx, x, power):
        ctx.power, ctx.is_positive = power, x > 0
        saving(ctx, x, (x < 5).to(x.dtype))
        return x.relu() ** power

    @staticmethod
    def jvp(ctx, g, _=None):
        x, one = ctx.saved_tensors
        return (g * one * ctx.power * x ** (ctx.power - 1)).where(ctx.is_positive, 0)

    @staticmethod
    def backward(ctx, g):
        return TakesContext.jvp(ctx, g), None


class SeveralOutputs(Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(scale, x, y):
        return (x * y).sin() * scale, (x * y).cos(), x.floor(), x.argmax()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.scale = inputs[0]
        ctx.mark_non_differentiable(output[2])
        saving(ctx, *inputs[1:], *output[:2])

    @staticmethod
    def backward(ctx, g, h, *_):
        x, y, sine, cosine = ctx.saved_tensors
        slope = g * cosine * ctx.scale - h * sine / ctx.scale
        return None, slope * y if ctx.needs_input_grad[1] else None, slope * x

    @staticmethod
    def jvp(ctx, _, s, t):
        x, y, sine, cosine = ctx.saved_tensors
        inner = s * y + t * x
        return inner * cosine * ctx.scale, -inner * sine / ctx.scale, None, None


class InPlace(Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda x: x.exp_())

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.mark_dirty(*inputs)
        saving(ctx, output)

    backward = staticmethod(lambda ctx, g: g * ctx.saved_tensors[0])
    jvp = staticmethod(lambda ctx, t: t.mul_(ctx.saved_tensors[0]))


class InPlaceWithNewTangent(InPlace):
    jvp = staticmethod(lambda ctx, t: t * ctx.saved_tensors[0])


class Identity(Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda x: x)
    setup_context = staticmethod(lambda ctx, inputs, output: None)
    backward = jvp = staticmethod(lambda ctx, g: g)


class View(Identity):
    forward = staticmethod(lambda x: x[1:])
    backward = staticmethod(lambda ctx, g: rushlight.cat([g[:1] * 0, g]))
    jvp = staticmethod(lambda ctx, t: t[1:])


class InputAndMore(Function):
    """Returns one input as it is, and saves it."""

    generate_vmap_rule = True
    forward = staticmethod(lambda x, y: (x, x * y))
    setup_context = staticmethod(lambda ctx, inputs, output: saving(ctx, *inputs))
    backward = staticmethod(
        lambda ctx, g, h: (g + h * ctx.saved_tensors[1], h * ctx.saved_tensors[0])
    )
    jvp = staticmethod(lambda ctx, s, t: (s, s * ctx.saved_tensors[1] + t * ctx.saved_tensors[0]))


class InNumpy(Function):
    """Only its own vmap can batch it, and its derivatives are itself."""

    forward = staticmethod(lambda x, y: rushlight.tensor(x.numpy(force=True) * y.numpy(force=True)))
    setup_context = staticmethod(lambda ctx, inputs, output: saving(ctx, *inputs))

    @staticmethod
    def backward(ctx, g):
        x, y = ctx.saved_tensors
        return InNumpy.apply(g, y), InNumpy.apply(g, x)

    @staticmethod
    def jvp(ctx, s, t):
        x, y = ctx.saved_tensors
        return InNumpy.apply(s, y) + InNumpy.apply(x, t)

    @staticmethod
    def vmap(info, in_dims, x, y):
        x, y = (
            each.expand(info.batch_size, *each.shape) if dim is None else each.movedim(dim, 0)
            for each, dim in zip((x, y), in_dims, strict=True)
        )
        return InNumpy.apply(x.movedim(0, -1), y.movedim(0, -1)), -1


class Unmaterialized(Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda x, y: (x * y, x + y))

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.set_materialize_grads(False)
        saving(ctx, *inputs)

    @staticmethod
    def backward(ctx, g, h):
        assert h is None
        return (None, None) if g is None else (g * ctx.saved_tensors[1], g * ctx.saved_tensors[0])

    @staticmethod
    def jvp(ctx, s, t):
        assert t is None
        return s * ctx.saved_tensors[1], s


class SavesApart(Function):
    """Each mode saves its own tensors."""

    generate_vmap_rule = True
    forward = staticmethod(lambda c, x: (x * c).exp())

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(output, None, inputs[0])

    @staticmethod
    def backward(ctx, g):
        c, x = ctx.saved_tensors
        return None, g * c * (x * c).exp()

    jvp = staticmethod(lambda ctx, _, t: t * ctx.saved_tensors[0] * ctx.saved_tensors[2])


class Recomputes(Function):
    """Its backward runs a transform of its own."""

    generate_vmap_rule = True
    forward = staticmethod(lambda x: x.softmax(0))
    setup_context = staticmethod(lambda ctx, inputs, output: saving(ctx, *inputs))
    backward = staticmethod(
        lambda ctx, g: rushlight.func.vjp(Recomputes.forward, *ctx.saved_tensors)[1](g)
    )
    jvp = staticmethod(lambda ctx, t: jvp(Recomputes.forward, ctx.saved_tensors, (t,))[1])


POINT = rushlight.tensor([0.4, -0.7, 1.2], dtype=rushlight.float64)
WEIGHTS = rushlight.tensor([1.5, 0.5, -1.0], dtype=rushlight.float64)


def written(write, part, x):
    y = x * 1
    write(y[part] if part else y)
    return y
