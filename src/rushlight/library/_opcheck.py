"""`opcheck`: tests that what was registered for an operator agrees with what its kernel does."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rushlight._backends.arrays.generator import restore_defaults, snapshot_defaults
from rushlight._compiler.capture.refusal import CompileWarning
from rushlight._core import geometry, pytree
from rushlight._core.kinds import values_of
from rushlight._core.tensor import Tensor
from rushlight.autograd import grad
from rushlight.autograd.grad_mode import no_grad
from rushlight.compiler._compile import compile
from rushlight.library import _kernels as kernels
from rushlight.library._definition import BACKWARD, IMPLICIT
from rushlight.library._operator import CustomOverload, CustomPacket
from rushlight.library._registration import operator_of
from rushlight.library._schema import tensors_in
from rushlight.testing._comparison import assert_close

_CALLS_UNTIL_A_REPLAY = 4


class OpCheckError(Exception):
    """An operator has failed one of `opcheck`'s tests."""


@dataclass
class _Sample:
    operator: CustomOverload
    values: list[Any]
    atol: float | None
    rtol: float | None

    def copied(self) -> list[Any]:
        """Arguments that the operator may write to."""
        copy = lambda x: x.detach().clone().requires_grad_(x.requires_grad)
        return list(pytree.tree_map_only(Tensor, copy, self.values))

    def results(self, values: list[Any]) -> list[Any]:
        return self.operator._definition.run(self.operator, values)


def _bytes(value: object) -> list[bytes]:
    return [values_of(each, "opcheck").tobytes() for each in tensors_in([value])]


def _test_schema(sample: _Sample) -> None:
    """It writes only to the arguments that its schema marks, and returns no other alias."""
    definition, values = sample.operator._definition, sample.copied()
    with no_grad():
        results = sample.results(values)
    for each, old, new in zip(definition.schema.arguments, sample.values, values, strict=True):
        if not each.is_write and _bytes(old) != _bytes(new):
            raise RuntimeError(
                f"it wrote to {each.name}, which its schema does not mark as mutable"
            )
    kernels.require_no_alias(definition, values, results)


def _test_autograd_registration(sample: _Sample) -> None:
    """Autograd does not have to follow a kernel that was registered for a device."""
    definition = sample.operator._definition
    key = kernels.backend(definition, sample.values)
    if definition.is_opaque or definition.kernel(BACKWARD, "Autograd", f"Autograd{key}", IMPLICIT):
        return
    if any(each.requires_grad for each in tensors_in(sample.results(sample.copied()))):
        raise RuntimeError("its result requires a gradient, but it has no autograd formula")


def _test_faketensor(sample: _Sample) -> None:
    """A size that follows `new_dynamic_size` may be anything."""
    definition = sample.operator._definition
    with no_grad():
        real = sample.results(sample.copied())
    fake, other = kernels.promised(definition, sample.values)
    leaves, structures = zip(*map(pytree.tree_flatten, (real, fake, other)), strict=True)
    if structures[0] != structures[1] or not all(map(_keeps_promise, *leaves)):
        raise kernels.broken_promise(definition, real, fake)
    for x, y, z in zip(*map(tensors_in, (real, fake, other)), strict=True):
        if (
            y.shape == z.shape
            and x.numel()
            and not geometry.same_layout(x.shape, x.stride(), y.stride())
        ):
            raise RuntimeError(f"a result has strides {x.stride()}, but its fake has {y.stride()}")


def _keeps_promise(real: object, fake: object, other: Any) -> bool:
    if not isinstance(real, Tensor) or not isinstance(fake, Tensor):
        return type(real) is type(fake) and (real == fake or fake != other)
    is_alike = (real.dtype, real.device, real.ndim) == (fake.dtype, fake.device, fake.ndim)
    sizes = zip(real.shape, fake.shape, other.shape, strict=False)
    return is_alike and all(size == first or first != second for size, first, second in sizes)


@contextlib.contextmanager
def _same_draws() -> Iterator[None]:
    snapshots = snapshot_defaults()
    try:
        yield
    finally:
        restore_defaults(snapshots)


def _test_compiled(sample: _Sample, is_dynamic: bool) -> None:
    """Results, writes and gradients in a replayed step are those of eager execution."""
    definition = sample.operator._definition
    kernels.promised(definition, sample.values)

    def step(operator: CustomOverload, values: list[Any]) -> object:
        """The guards follow its arguments, but not the closures of the library's own functions."""
        results = definition.run(operator, values)
        outputs = [each for each in tensors_in(results) if each.requires_grad]
        inputs = [each for each in tensors_in(values) if each.requires_grad]
        seeds = [each.new_ones(each.shape) for each in outputs]
        gradients = grad(outputs, inputs, seeds, allow_unused=True) if outputs else ()
        return tensors_in(results), definition.schema.written(values), tensors_in(gradients)

    with _same_draws():
        expected = step(sample.operator, sample.copied())
    compiled = compile(step, dynamic=is_dynamic)
    with warnings.catch_warnings(action="ignore", category=CompileWarning):
        for _ in range(_CALLS_UNTIL_A_REPLAY):
            with _same_draws():
                actual = compiled(sample.operator, sample.copied())
            assert_close(actual, expected, atol=sample.atol, rtol=sample.rtol, equal_nan=True)


_TESTS: dict[str, Callable[[_Sample], None]] = {
    "test_schema": _test_schema,
    "test_autograd_registration": _test_autograd_registration,
    "test_faketensor": _test_faketensor,
    "test_aot_dispatch_static": functools.partial(_test_compiled, is_dynamic=False),
    "test_aot_dispatch_dynamic": functools.partial(_test_compiled, is_dynamic=True),
}
_USUAL = tuple(name for name in _TESTS if not name.endswith("static"))


def opcheck(
    op: object,
    args: Sequence[object],
    kwargs: Mapping[str, object] | None = None,
    *,
    test_utils: str | Sequence[str] = _USUAL,
    raise_exception: bool = True,
    atol: float | None = None,
    rtol: float | None = None,
) -> dict[str, str | Exception]:
    """Test an operator's schema, its fake kernel and its replay on one call's arguments.

    Gives "SUCCESS" for each test by name or, without `raise_exception`, its error. Whether the
    gradients are right is for `gradcheck` to say.
    """
    if isinstance(op, CustomPacket):
        if len(names := op.overloads()) != 1:
            raise RuntimeError(f"{op} has the overloads {names}; give opcheck one of them")
        op = getattr(op, names[0])
    operator = operator_of(op)
    names = [test_utils] if isinstance(test_utils, str) else list(test_utils)
    if unknown := set(names) - _TESTS.keys():
        raise ValueError(f"opcheck has the tests {list(_TESTS)}, and not {sorted(unknown)}")
    sample = _Sample(operator, operator._schema.bind(args, kwargs or {}), atol, rtol)
    outcomes: dict[str, str | Exception] = dict.fromkeys(names, "SUCCESS")
    for name in names:
        try:
            _TESTS[name](sample)
        except Exception as error:
            if raise_exception:
                raise OpCheckError(
                    f"opcheck of {operator.name()}: {name} failed: {error}"
                ) from error
            outcomes[name] = error
    return outcomes


opcheck.__module__ = OpCheckError.__module__ = "rushlight.library"  # as pickles must name them
