"""`custom_op`: an operator from one Python function."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

from rushlight._core import dtypes
from rushlight.library import _registration as registration
from rushlight.library._definition import Function, key_named
from rushlight.library._inference import infer_schema
from rushlight.library._operator import CustomOverload
from rushlight.library._schema import parse_schema

DeviceTypes = str | Iterable[str] | None


class CustomOpDef:
    """What `custom_op` gives. It calls the operator, and registers its other kernels and rules."""

    def __init__(self, operator: CustomOverload) -> None:
        self._opoverload, self._qualname = operator, operator.name()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._opoverload(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._qualname})>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._opoverload.__reduce__()

    def __deepcopy__(self, memo: object) -> CustomOpDef:
        return self

    def register_kernel(self, device_types: DeviceTypes, fn: Function | None = None, /) -> Any:
        """As `library.register_kernel`."""
        return registration.register_kernel(self, device_types, fn)

    def register_fake(self, fn: Function, /) -> Any:
        """As `library.register_fake`."""
        return registration.register_fake(self, fn)

    def register_autograd(
        self, backward: Function, /, *, setup_context: Function | None = None
    ) -> None:
        """As `library.register_autograd`."""
        registration.register_autograd(self, backward, setup_context=setup_context)

    def register_vmap(self, func: Function | None = None) -> Any:
        """As `library.register_vmap`."""
        return registration.register_vmap(self, func)

    def register_autocast(self, device_type: str, cast_inputs: dtypes.dtype) -> None:
        """As `library.register_autocast`."""
        registration.register_autocast(self, device_type, cast_inputs)

    def register_torch_dispatch(
        self, torch_dispatch_class: type, fn: Function | None = None, /
    ) -> Any:
        """As `library.register_torch_dispatch`."""
        return registration.register_torch_dispatch(self, torch_dispatch_class, fn)

    @contextlib.contextmanager
    def set_kernel_enabled(self, device_type: str, enabled: bool = True) -> Iterator[None]:
        """Within the block, a type of device uses its own kernel, or else that for all devices."""
        disabled, key = self._opoverload._definition.disabled, key_named(device_type)
        was_disabled = key in disabled
        (disabled.discard if enabled else disabled.add)(key)
        try:
            yield
        finally:
            (disabled.add if was_disabled else disabled.discard)(key)


def custom_op(
    name: str,
    fn: Function | None = None,
    /,
    *,
    mutates_args: Iterable[str] | str,
    device_types: DeviceTypes = None,
    schema: str | None = None,
    tags: object = None,
) -> Any:
    """Make a function the operator "namespace::name". Autograd and the compiler never look inside.

    The schema comes from its annotations, unless it is given. `mutates_args` names the arguments
    that it writes to. A result must not share memory with an argument.

    >>> import numpy as np, rushlight as torch
    >>> @torch.library.custom_op("example::floor", mutates_args=())
    ... def floor(x: torch.Tensor) -> torch.Tensor:
    ...     return torch.from_numpy(np.floor(x.numpy()))
    >>> torch.vmap(torch.ops.example.floor)(torch.tensor([[0.5], [2.5]])).flatten()
    tensor([0., 2.])
    """
    if name.count("::") != 1:
        raise ValueError(f"an operator is named as 'namespace::name', and not as {name!r}")
    if fn is None:
        return functools.partial(
            custom_op,
            name,
            mutates_args=mutates_args,
            device_types=device_types,
            schema=schema,
            tags=tags,
        )
    space = name.partition("::")[0]
    parsed = parse_schema(name + (schema or infer_schema(fn, mutates_args=mutates_args)), space)
    written = {each.name for each in parsed.arguments if each.is_write}
    if schema and mutates_args != "unknown" and written != set(mutates_args):
        raise ValueError(
            f"mutates_args is {mutates_args}, but the schema writes to {sorted(written)}"
        )
    if name in registration.lasting:
        registration.lasting.pop(name)._destroy()
    library = registration.lasting[name] = registration.Library(space, "FRAGMENT")
    library.define(str(parsed), tags=tags or ())
    result = CustomOpDef(registration.operator_of(name))
    result._opoverload._definition.is_opaque = True
    result.register_kernel(device_types, fn)
    functools.update_wrapper(result, fn, updated=())
    return result
