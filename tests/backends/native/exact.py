"""Helpers for results that must agree to the last bit."""

import rushlight as rl


def whole_numbers(*shape, dtype=rl.float32):
    """Their products and sums are exact, in any order."""
    return rl.randint(-4, 5, shape).to(dtype)


def convolved(library, x, w, g=None, **options):
    """A convolution and both its gradients. With `output_padding` it is the transposed one."""
    name = f"conv{'_transpose' * ('output_padding' in options)}{x.ndim - 2}d"
    x, w = x.detach().requires_grad_(), w.detach().requires_grad_()
    y = getattr(library.nn.functional, name)(x, w, **options)
    return y.detach(), *library.autograd.grad(y, (x, w), y.detach() % 7 - 3 if g is None else g)
