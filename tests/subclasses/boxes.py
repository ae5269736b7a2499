"""A wrapper subclass and a mode, written as they would be for PyTorch."""

import rushlight as rl
from rushlight.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from rushlight.utils._pytree import tree_map_only


class Boxed(rl.Tensor):
    @staticmethod
    def __new__(cls, inner, requires_grad=False):
        return rl.Tensor._make_wrapper_subclass(
            cls,
            inner.size(),
            strides=inner.stride(),
            storage_offset=inner.storage_offset(),
            dtype=inner.dtype,
            layout=inner.layout,
            device=inner.device,
            requires_grad=requires_grad,
        )

    def __init__(self, inner, requires_grad=False):
        self.inner = inner

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        inner_args, inner_kwargs = tree_map_only(cls, lambda x: x.inner, (args, kwargs))
        out = tree_map_only(rl.Tensor, cls, func(*inner_args, **inner_kwargs))
        return return_and_correct_aliasing(func, args, kwargs, out)


class Handled(TorchDispatchMode):
    """Notes each operator, and leaves it to `handler` if there is one."""

    def __init__(self, handler=None):
        super().__init__()
        self.operators, self.handler = [], handler

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.operators.append(func)
        return self.handler(func, *args, **kwargs) if self.handler else func(*args, **kwargs)
