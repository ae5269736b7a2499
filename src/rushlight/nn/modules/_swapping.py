"""Exchanging two tensors, and the settings by which modules replace their parameters."""

from rushlight._core.state import not_replayable
from rushlight._tensor import Tensor


class on_conversion:
    """What becomes of a parameter that is converted. By default its `data` is set."""

    overwrites = swaps = False


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Exchange the values, gradients, classes and attributes of two tensors without history."""
    for each in (t1, t2):
        if not isinstance(each, Tensor):
            raise TypeError(f"swap_tensors takes two tensors, not {type(each).__name__}")
        if each.grad_fn is not None:
            raise NotImplementedError("swap_tensors is not implemented for tensors with history")
    not_replayable("swaps two tensors")
    contents = [(x.detach(), x.requires_grad, x.grad, type(x), dict(vars(x))) for x in (t2, t1)]
    for tensor, (data, requires_grad, grad, cls, fields) in zip((t1, t2), contents, strict=True):
        tensor.grad = None
        tensor.requires_grad_(False).data = data
        vars(object)["__class__"].__set__(tensor, cls)
        tensor.__dict__ = fields
        tensor.requires_grad_(requires_grad).grad = grad
