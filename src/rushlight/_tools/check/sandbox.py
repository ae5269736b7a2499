"""Runs a call again and again from the same state, and then leaves everything as it was.

The tensors that the call can reach keep their identity and get new contents for each run. So a
parameter that is both an argument and a part of a module stays one tensor in every setting.
"""

from __future__ import annotations

import contextlib
import functools
import random
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight._backends.arrays import generator, host
from rushlight._backends.simulated import only_simulated
from rushlight._core import deferral, devices, dtypes, generated, gpus
from rushlight._core.batching import Batch
from rushlight._core.kinds import META, ZERO, Level, Valueless, innermost, kind_of, values_of
from rushlight._core.primitive import use_default_dtype
from rushlight._core.state import state, swap_dual_level
from rushlight._core.tensor import Array, Tensor, TensorBase, alias
from rushlight._tools.check.runs import tensors_in
from rushlight._tools.check.snapshot import Slot, snapshot_of
from rushlight._tools.check.subjects import Subject
from rushlight.amp import autocast_mode
from rushlight.autograd.function import observers
from rushlight.nn.parameter import Parameter

_FIELDS = [name for name in TensorBase.__slots__ if not name.startswith("__")]


@dataclass(frozen=True)
class Setting:
    """How the tensors of a run differ from those of the captured call."""

    is_double: bool = False  # float64 and complex128, for every tensor and as the default
    dtype: dtypes.dtype | None = None  # for the movable tensors alone, as a caller would cast
    device: devices.device | None = None
    moves_integers: bool = True  # to that device
    changes: tuple[tuple[Slot, Any], ...] = ()
    fake_kind: Valueless | None = None
    are_leaves: bool = False  # whether no tensor may have a history from before the run


def has_values(tensor: Tensor) -> bool:
    return kind_of(innermost(tensor)) in (None, ZERO)


def needs_gradient(tensor: Any) -> bool:
    """Whether it requires grad, at any level of any transform."""
    while tensor._node_ is None and isinstance(kind_of(tensor), Level):
        tensor = tensor._inner_
    return tensor._node_ is not None


def widened(array: Array) -> Array:
    return np.array(array, np.complex128 if array.dtype.kind == "c" else np.float64)


def _cast(dtype: dtypes.dtype, setting: Setting, is_movable: bool) -> dtypes.dtype:
    real = dtypes.float64 if setting.is_double else setting.dtype if is_movable else None
    if real is None or not dtype._differentiable:
        return dtype
    return real.to_complex() if dtype.is_complex else real


def _first_sample(tensor: Any) -> Array:
    kind = kind_of(tensor)
    if not isinstance(kind, Level):
        return values_of(tensor, "check")
    values = _first_sample(tensor._inner_)
    return values[0, ...] if isinstance(kind, Batch) else values


def _fields_of(tensor: Tensor) -> dict[str, Any]:
    own = {name: getattr(tensor, name) for name in _FIELDS if hasattr(tensor, name)}
    return own | {"__class__": type(tensor)}


def _set_fields(tensor: Tensor, fields: dict[str, Any]) -> None:
    for name in _FIELDS:
        if name not in fields and hasattr(tensor, name):
            object.__delattr__(tensor, name)
    for name, value in fields.items():
        object.__setattr__(tensor, name, value)


class CapturedTensor:
    """One of the program's tensors, and what it held when the call was made."""

    def __init__(self, tensor: Tensor, is_movable: bool) -> None:
        self.tensor, self.spec, self.is_movable = tensor, tensor._spec_, is_movable
        self.values, self.needs_gradient = _first_sample(tensor), needs_gradient(tensor)
        self._fields = _fields_of(tensor)

    def stage(self, setting: Setting, values: Array | None) -> Tensor:
        """Give the tensor new contents. Returns the leaf at which its gradient arrives."""
        dtype, cls = self.spec.dtype, self._fields["__class__"]
        spec = self.spec.like(_cast(dtype, setting, self.is_movable))
        if setting.device and self.is_movable and (setting.moves_integers or dtype._differentiable):
            spec = spec.on(setting.device)
        kind = META if spec.device is devices.META else setting.fake_kind
        if kind is None:
            array = host.copied(self.values if values is None else values, spec)
            leaf = gpus.placed(array, spec)
        else:
            leaf = kind.new(spec)
        # Whatever is no parameter may have been computed, and so may be written to.
        is_computed = self.needs_gradient and not (issubclass(cls, Parameter) or setting.are_leaves)
        shown = leaf.requires_grad_().clone() if is_computed else leaf
        _set_fields(self.tensor, _fields_of(shown) | {"__class__": type(alias(shown, cls))})
        if is_computed or not self.needs_gradient:
            return leaf
        if self._fields["_grad"] is not None:
            self.tensor._grad = leaf.new_zeros(spec.shape)
        return self.tensor.requires_grad_()

    def restore(self) -> None:
        _set_fields(self.tensor, self._fields)


class _RngState:
    """The positions of the global random streams."""

    def __init__(self) -> None:
        self._own, self._seed = generator.snapshot_defaults(), generator._seed_for_gpus[0]
        self._python, self._numpy = random.getstate(), np.random.get_state()

    def rewind(self) -> None:
        generator.restore_defaults(self._own)
        generator._seed_for_gpus[0] = self._seed
        random.setstate(self._python)
        np.random.set_state(self._numpy)


@contextlib.contextmanager
def clean_state() -> Iterator[None]:
    """Suspend all transforms, modes and recordings, enable gradients, and give two empty GPUs."""
    modes, casts = dict(vars(state)), dict(vars(autocast_mode._settings))
    empty_gpus, observer = only_simulated(max(2, len(gpus.registered))), observers.on_apply
    deferral.flush()
    queues = deferral.queue, deferral.listener
    deferral.queue = deferral.listener = None
    state.__init__()  # type: ignore[misc]
    state.default_device, dual = modes["default_device"], state.dual
    swap_dual_level(dual, None)
    vars(autocast_mode._settings).clear()
    observers.on_apply = None
    kernels = generated.generator()  # which each forked copy would build again, for a few calls
    has_failed, kernels.has_failed = kernels.has_failed, True
    try:
        with empty_gpus, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    finally:
        deferral.queue, deferral.listener = queues
        swap_dual_level(state.dual, dual)
        vars(state).update(modes)
        vars(autocast_mode._settings).update(casts)
        observers.on_apply, kernels.has_failed = observer, has_failed


class Sandbox:
    def __init__(self, subject: Subject) -> None:
        self._snapshot = snapshot = snapshot_of(subject)
        self.slots, self._changed = snapshot.slots, list[Slot]()
        self._rng_state, self._default_dtype = _RngState(), dtypes.default.floating
        self.captured = [
            CapturedTensor(each, id(each) in snapshot.movable)
            for each in snapshot.tensors
            if has_values(each)
        ]
        given = subject.args if subject.is_function else tensors_in((subject.args, subject.kwargs))
        ids = set(map(id, given))
        self.inputs = [each for each in self.captured if id(each.tensor) in ids]
        # Beside tensors on a GPU, those on the CPU are there on purpose.
        self.is_on_gpu = any(each.spec.device.type == "cuda" for each in self.inputs)
        for each in self.captured:
            each.is_movable &= each.spec.device.type == "cuda" or not self.is_on_gpu
        self._dtypes = {each.spec.dtype for each in self.captured if each.is_movable}

    def infer_gradients(self, deciding: list[CapturedTensor]) -> bool:
        """If none of these needs a gradient, let all inputs need one, as a later call may."""
        is_inferred = not any(each.needs_gradient for each in deciding)
        for each in self.inputs if is_inferred else ():
            each.needs_gradient = each.spec.dtype._differentiable
        return is_inferred

    def stage(
        self, setting: Setting, values: dict[CapturedTensor, Array], keeps_own_state: bool = False
    ) -> dict[CapturedTensor, Tensor]:
        """Prepare for a run, and give each tensor's leaf."""
        self._rewind(keeps_own_state)
        use_default_dtype(dtypes.float64 if setting.is_double else self._default_dtype)
        for each in self._snapshot.generators:
            if setting.device is not None and setting.device.type == "cuda":
                each.device = setting.device
        for slot, value in (*self._following(setting), *setting.changes):
            self._changed.append(slot)
            slot.put(value)
        return {each: each.stage(setting, values.get(each)) for each in self.captured}

    def _following(self, setting: Setting) -> Iterator[tuple[Slot, Any]]:
        """New values for the slots in which the caller has named the inputs' device or dtype."""
        for slot in self._placements:
            if isinstance(slot.value, dtypes.dtype):
                if slot.value in self._dtypes:
                    yield slot, _cast(slot.value, setting, is_movable=True)
            elif setting.device is not None:
                home = "cuda" if self.is_on_gpu else "cpu"
                if str(slot.value).partition(":")[0] == home:
                    yield slot, type(slot.value)(setting.device)

    @functools.cached_property
    def _placements(self) -> list[Slot]:
        return [x for x in self.slots if x.is_movable and type(x.value) not in (int, float)]

    def _rewind(self, keeps_own_state: bool) -> None:
        while self._changed:
            slot = self._changed.pop()
            slot.put(slot.value)
        for undo in (
            *self._snapshot.undo_given,
            *(() if keeps_own_state else self._snapshot.undo_own),
        ):
            undo()
        self._rng_state.rewind()

    def close(self) -> None:
        self._rewind(keeps_own_state=False)
        use_default_dtype(self._default_dtype)
        for each in self.captured:
            each.restore()
