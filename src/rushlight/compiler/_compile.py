"""`compile` and `explain`, for functions and for modules."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

from rushlight._compiler.capture.function import Settings, compile_function, compiled_behind
from rushlight.compiler import list_backends
from rushlight.nn.modules._compiled import OptimizedModule
from rushlight.nn.modules.module import Module

F = TypeVar("F", bound=Callable[..., Any])

_MODES = (None, "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_BACKENDS = (None, *list_backends(exclude_tags=()))


@overload
def compile(model: F, **settings: Any) -> F: ...
@overload
def compile(model: None = None, **settings: Any) -> Callable[[F], F]: ...
def compile(  # type: ignore[misc]
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | Callable[..., Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
    recompile_limit: int | None = None,
    isolate_recompiles: bool = False,
    shapes_spec: Any = None,
) -> Any:
    """Make a function or module that gives the same results and effects, from generated C.

    The first calls run eagerly while they are recorded; later ones replay the recording for as
    long as all that it read is unchanged. A whole training step may be inside. What cannot be
    replayed runs deferred with one warning, or under `fullgraph=True` raises `RuntimeError`.
    Sizes become symbolic once they have changed, or with `dynamic=True` at once; `dynamic=False`
    keeps them literal. `recompile_limit` is how many recordings are kept. `mode`, `name`,
    `isolate_recompiles` and PyTorch's own `backend` names are hints that change nothing.

    >>> import rushlight as torch
    >>> @torch.compile
    ... def energy(x):
    ...     return (x * x).sum()
    >>> [energy(torch.full((2,), value)).item() for value in (1.0, 2.0, 3.0, 4.0)]
    [2.0, 8.0, 18.0, 32.0]
    """
    if mode not in _MODES:
        raise RuntimeError(f"mode must be one of {', '.join(map(repr, _MODES))}, not {mode!r}")
    if backend not in _BACKENDS:
        raise NotImplementedError(f"compile(backend={backend!r}) is not implemented")
    if options:
        raise NotImplementedError(f"compile(options=...) is not implemented: got {sorted(options)}")
    if shapes_spec is not None:
        raise NotImplementedError("compile(shapes_spec=...) is not implemented")
    if recompile_limit is not None and recompile_limit < 1:
        raise ValueError(f"recompile_limit must be at least 1, not {recompile_limit}")
    if not isinstance(dynamic, bool | None):
        raise TypeError(f"dynamic must be True, False or None, not {dynamic!r}")
    if model is None:
        return functools.partial(
            compile,
            fullgraph=fullgraph,
            dynamic=dynamic,
            disable=disable,
            recompile_limit=recompile_limit,
        )
    if not callable(model):
        raise TypeError(f"compile takes a function or a module, not {type(model).__name__}")
    if disable:
        return model
    settings = Settings(bool(fullgraph), recompile_limit or Settings.max_variants, dynamic=dynamic)
    return (
        OptimizedModule(model, settings)
        if isinstance(model, Module)
        else compile_function(model, settings)
    )


def explain(compiled: Callable[..., Any]) -> str:
    """Describe, as text, what a compiled function or module has done so far.

    It tells what was built, each kernel's share of the time, and why any calls ran eagerly. It
    makes no call itself.

    >>> import rushlight as torch
    >>> double = torch.compile(lambda x: 2 * x)
    >>> for _ in range(5):
    ...     y = double(torch.ones(3))
    >>> print(torch.explain(double))  # doctest: +ELLIPSIS
    `<lambda>`: 5 calls in ..., 3 replayed and 2 eager
    ...
    """
    from rushlight._compiler.explanation import explanation

    function: object = compiled
    if isinstance(compiled, Module):
        function = vars(compiled).get("_compiled_call_impl") or compiled.forward
    if (found := compiled_behind(function)) is None:
        kind = getattr(compiled, "__qualname__", type(compiled).__name__)
        raise TypeError(f"explain takes what `compile` returns, and `{kind}` is not compiled")
    return explanation(found)
