"""A primitive: one operation, with all of its rules side by side."""

from __future__ import annotations

import contextvars
import copy
import functools
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from rushlight._backends.tuning import MIN_GENERATED
from rushlight._core import accounting, dtypes, generated, hardware, placement
from rushlight._core.devices import CPU, device
from rushlight._core.dtypes import dtype
from rushlight._core.spec import Spec
from rushlight._core.state import state
from rushlight._core.tensor import Array

if TYPE_CHECKING:
    from rushlight._compiler.ir import Ref
    from rushlight._core.kinds import Kind
    from rushlight._core.tensor import Tensor

T = TypeVar("T")
Kernel = Callable[..., Array]
Rule = Callable[..., Any]
# A tensor, or a value on which only the kernel depends: a number, a generator, an array.
Operand = object
# A plan's arguments: each operand's spec or class, and then the parameters. Rules know their types.
Params = tuple[Any, ...]

MAX_PLANS, _EVICTED = 1024, 16
PRIMITIVES: dict[str, Primitive] = {}
_SET_ASIDE: dict[tuple[dtype, Primitive], dict[Params, Plan]] = {}
_TABLES: list[dict[Plan, object]] = []

# Overflow and division by zero are values, whatever the user has told NumPy. Running a kernel in
# a copy of this context costs a tenth of `np.errstate`.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")
quiet = _QUIET.copy


class Plan:
    """What a primitive does for one combination of operand specs and parameters."""

    __slots__ = (
        "arguments",
        "common",
        "crosses_devices",
        "generated_work",
        "in_place",
        "is_on_gpu",
        "is_plain",
        "is_view",
        "made_kernel",
        "operands",
        "params",
        "pattern",
        "primitive",
        "shift",
        "sizes",
        "spec",
        "writers",
    )

    def __init__(self, primitive: Primitive, arguments: Params) -> None:
        count = len(arguments) - len(primitive.param_names)
        self.primitive, self.arguments = primitive, arguments
        self.operands: Params = arguments[:count]  # a tensor's spec, or anything else's type
        self.params: Params = arguments[count:]
        self.shift = 0  # a view starts this many bytes after its operand
        self.writers: dict[Spec, Rule] = {}  # kernels that write into another tensor
        self.in_place: Rule | None = None  # the kernel that writes into the first operand
        self.is_view = primitive.is_view
        self.is_plain = True  # whether the fast path may run it
        self.generated_work = 0  # its elements, if eager calls try a generated kernel first
        self.crosses_devices = False  # whether an operand is on another device than the result
        self.is_on_gpu = False  # whether the result or an operand is on a real one
        self.common: dtype  # of a pointwise primitive: what its operands are promoted to
        self.spec: Spec
        self.made_kernel: Kernel | None = None
        self.pattern: object = None  # this and `sizes` are set by `patterns.erase`
        self.sizes: bytes

    @property
    def kernel(self) -> Kernel:
        """The kernel, made at its first use, since many plans never run their own."""
        if self.made_kernel is None:
            kernel = self.primitive.specialise(self)
            self.made_kernel = generated.kernel_for(self, kernel) if self.generated_work else kernel
        return self.made_kernel


class Primitive:
    """An operation that is not written in terms of others.

    `signature` names the operands and, after a semicolon, the parameters: "x, index; dim".
    Operands are tensors, or values such as numbers on which only the kernel depends. The last may
    be starred. Parameters are hashable and take part in the rules.

    `derivatives` has one rule for each operand, or None where no gradient flows. A rule takes the
    result's gradient and then whatever it names: an operand (which is then saved), an operand's
    spec as `x_spec`, a parameter, the result as `out`, a starred operand's `position`, or
    `is_forward`, which says that it is given a tangent. It gets half-precision tensors as float32,
    so that its result is rounded once, unless `rounds_once` says that this holds anyway. A rule
    that names `wanted`, a flag for each operand, is called once and lists all their gradients.

    Forward mode transposes those rules, unless `linearity` offers a short cut: "joint" if the
    result is linear in all differentiable operands together, "each" if in each by itself.
    `elsewhere` names the operands that may be on another device than the result.

    `lower` gives the compiler the primitive as loops. It takes a `Builder`, the plan, a `Ref` for
    each tensor and the parameters. It returns the result in memory order, or None to leave the call
    to the eager kernel. A scatter's `lower_into` writes to a view in place: for the plan and the
    first operand it takes all the memory that is written, and the view's place in that.
    """

    is_view = False
    fills = False  # whether its kernel on the host takes `out`, memory for the result
    changes_kind = False  # whether `kind_of_view` is overridden, which the fast path does not ask

    def __init__(
        self,
        name: str,
        signature: str,
        derivatives: Sequence[Rule | None],
        *,
        can_fail: bool = False,
        is_random: bool = False,
        is_advisory: bool = False,
        communicates: bool = False,
        rounds_once: bool = False,
        saves_constants: bool = False,
        linearity: str | None = None,
        elsewhere: Mapping[str, placement.Permit] | None = None,
        keeps_zero: Callable[..., bool] | None = None,
        decompose: Callable[..., Tensor] | None = None,
        lower: Callable[..., Ref | None] | None = None,
        lower_into: Callable[..., Ref] | None = None,
        only_moves: bool = False,
        decomposes_if: Callable[[Plan], bool] = lambda plan: True,
        is_generated: bool | Callable[[Plan], int] = False,
        is_exact: bool = False,
        calls_blas: bool = False,
    ) -> None:
        operands, _, params = signature.replace(",", " ").partition(";")
        self.name = name
        self.is_variadic = "*" in operands
        self.operand_names = operands.replace("*", "").split()
        self.param_names = params.split()
        self.arity = -1 if self.is_variadic else len(self.operand_names)
        self.derivatives = tuple(derivatives)
        self.can_fail = can_fail  # whether some values make the kernel raise
        self.is_random = is_random
        self.decompose = decompose  # the same values from simpler primitives, for the compiler
        self.decomposes_if = decomposes_if
        self.calls_blas = calls_blas
        self._is_exact = is_exact or only_moves
        self.lower, self.lower_into = lower, lower_into
        self.only_moves = only_moves  # so `lower` serves dtypes that generated code cannot add
        # Whether large eager calls, and its rules, are compiled. A count says that each element
        # takes NumPy so many times as long as an addition.
        self.is_generated = is_generated
        self.is_advisory = is_advisory  # a check that only plain eager execution makes
        # Other processes wait for it, so it runs exactly once, in order, and is never deferred.
        self.communicates = communicates
        self.linearity = linearity
        self.rounds_once = rounds_once or linearity is not None
        # What its rules read is small and the operator's own, so a backward pass does not free it.
        self.saves_constants = saves_constants
        self.elsewhere = elsewhere or {}
        self.keeps_zero = keeps_zero  # given which operands are lazy zeros, whether the result is
        self.plans: dict[Params, Plan] = {}
        self.derivative_names = [rule and self._names_read_by(rule) for rule in derivatives]
        if len(self.derivatives) != len(self.operand_names):
            raise TypeError(f"primitive {name} needs one derivative, or None, for each operand")
        if PRIMITIVES.setdefault(name, self) is not self:
            raise TypeError(f"primitive {name} is defined twice")

    def _names_read_by(self, rule: Rule) -> tuple[str, ...]:
        code = rule.__code__
        names = code.co_varnames[1 : code.co_argcount]
        if code.co_flags & inspect.CO_VARARGS:
            names += (code.co_varnames[code.co_argcount + code.co_kwonlyargcount],)
        specs = [f"{operand}_spec" for operand in self.operand_names]
        others = "out", "position", "is_forward", "wanted"
        unknown = set(names) - {*self.operand_names, *specs, *self.param_names, *others}
        if unknown:
            raise TypeError(f"a derivative of {self.name} asks for {sorted(unknown)}")
        return names

    def variant(self, key: str, *derivatives: Rule | None) -> Self:
        """Another primitive with this name and kernel, and perhaps with other derivative rules."""
        other = PRIMITIVES[key] = copy.copy(self)
        other.plans = {}
        other.derivatives = derivatives or self.derivatives
        other.derivative_names = [rule and self._names_read_by(rule) for rule in other.derivatives]
        return other

    def rule_for(self, position: int) -> Rule | None:
        return self.derivatives[min(position, len(self.derivatives) - 1)]

    def plan(self, arguments: Params) -> Plan:
        """Apply the rules, which raise every error that needs no values, and cache the outcome."""
        if plan := self.plans.get(arguments):
            return plan
        if accounting.ledger is None:
            return self._new_plan(arguments)
        with accounting.timing("planning operations for sizes that are new"):
            return self._new_plan(arguments)

    def _new_plan(self, arguments: Params) -> Plan:
        plan = Plan(self, arguments)
        is_on_host, largest = True, 0
        for each in plan.operands:  # one loop, for speed
            if type(each) is Spec:
                is_on_host = is_on_host and each.device is CPU
                largest = max(largest, (each.hinted or each).numel)
        if not is_on_host:
            self._check_devices(plan)
        self.prepare(plan)
        spec = plan.spec
        if self.communicates:
            plan.made_kernel = functools.partial(_unless_received, plan.kernel)
        if not (is_on_host and spec.device is CPU):
            self._place(plan)
        elif self.is_advisory or self.changes_kind:
            plan.is_plain = False
        elif weight := self.is_generated and (self.is_generated is True or self.is_generated(plan)):
            may_be_large = 2 * weight * max(largest, (spec.hinted or spec).numel) >= MIN_GENERATED
            plan.generated_work = generated.work_of(plan, weight) if may_be_large else 0
        cache = self.plans
        if len(cache) >= MAX_PLANS:
            # A few at a time: new objects that merely replace old ones start no collection.
            evicted = [cache.pop(x, plan) for x in list(itertools.islice(cache, _EVICTED))]
            for table in _TABLES:
                for each in evicted:
                    table.pop(each, None)
        cache[arguments] = plan
        return plan

    def home(self, specs: Sequence[Spec]) -> device:
        """The device of the result."""
        return specs[0].device

    def _place(self, plan: Plan) -> None:
        """For a plan with an operand or a result that is not on the host."""
        homes = {each.device for each in (plan.spec, *plan.operands) if type(each) is Spec}
        if hardware.devices and not self.is_view and not homes.isdisjoint(hardware.devices):
            plan.is_on_gpu = True
            plan.made_kernel = hardware.backend.kernel(plan)
        plan.crosses_devices, plan.is_plain = len(homes) > 1, False

    def _check_devices(self, plan: Plan) -> None:
        home = self.home([each for each in plan.operands if type(each) is Spec])
        last = len(self.operand_names) - 1
        named = [
            (self.operand_names[min(at, last)], spec)
            for at, spec in enumerate(plan.operands)
            if isinstance(spec, Spec)
        ]
        for name, spec in named:
            permit = self.elsewhere.get(name)
            if spec.device is not home and not (permit and permit(spec, plan.params)):
                raise placement.device_error(self.name, named, home)

    def prepare(self, plan: Plan) -> None:
        """Set the plan's `spec`."""
        raise NotImplementedError

    def kind_of_view(self, source: Tensor) -> Kind | None:
        return source._kind_ if source._array_ is None else None

    def specialise(self, plan: Plan) -> Kernel:
        """The plan's kernel on the host."""
        raise NotImplementedError

    def is_exact(self, plan: Plan) -> bool:
        """Whether generated code gives the same bits as that kernel."""
        return self._is_exact

    def writer(self, plan: Plan, target: Spec, is_first_operand: bool) -> Rule:
        """A kernel that takes the target's array and then the operands'."""
        raise NotImplementedError

    def batch(self, plan: Plan, size: int, operands: list[Any], is_batched: list[bool]) -> Tensor:
        """The result for every sample of `plan`. Samples lie along dimension 0, in and out."""
        raise NotImplementedError

    def pull_back(self, rule: Rule, gradient: Tensor, arguments: Sequence[object]) -> Tensor:
        """Apply a derivative rule in reverse mode."""
        result: Tensor = rule(gradient, *arguments)
        return result

    def receipt(self, outcome: Array | Exception) -> Callable[[], Array]:
        """If it `communicates`: what stands for its kernel in the attempt after a failed replay."""

        def repeat() -> Array:
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

        return repeat

    def __repr__(self) -> str:
        return self.name


def _unless_received(kernel: Kernel, *arrays: object) -> Array:
    return state.received.pop(0)() if state.received else kernel(*arrays)


def plan_table() -> dict[Plan, Any]:
    """A table in which another layer keeps what it knows of plans. Fill it with `remember`."""
    table: dict[Plan, object] = {}
    _TABLES.append(table)
    return table


def remember(table: dict[Plan, T], plan: Plan, value: T) -> T:
    """Put a value in a `plan_table`, for as long as the plan is cached."""
    if plan.primitive.plans.get(plan.arguments) is plan:
        table[plan] = value
    return value


def forget_plans() -> None:
    for table in _TABLES:
        table.clear()
    for primitive in PRIMITIVES.values():
        primitive.plans.clear()
    _SET_ASIDE.clear()


def use_default_dtype(chosen: dtype) -> None:
    """Plans depend on it. Each dtype keeps its own, since libraries switch it on every step."""
    if chosen is not (old := dtypes.default.floating):
        dtypes.default.floating = chosen
        for primitive in PRIMITIVES.values():
            _SET_ASIDE[old, primitive] = primitive.plans
            primitive.plans = _SET_ASIDE.pop((chosen, primitive), {})
