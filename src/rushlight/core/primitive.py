"""A primitive: one operation, with all of its rules side by side."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.core.spec import Spec
from rushlight.core.tensor_base import Array

Kernel = Callable[..., Array]
Rule = Callable[..., Any]

MAX_PLANS = 2048
PRIMITIVES: dict[str, Primitive] = {}


class Plan:
    """What a primitive does for one combination of operand specs and parameters."""

    __slots__ = (
        "in_place",
        "kernel",
        "operands",
        "params",
        "primitive",
        "recipes",
        "shift",
        "spec",
        "writers",
    )

    def __init__(self, primitive: Primitive, arguments: tuple[Any, ...]) -> None:
        count = len(arguments) - len(primitive.param_names)
        self.primitive = primitive
        self.operands = arguments[:count]  # the spec of each tensor, the type of anything else
        self.params = arguments[count:]
        self.shift = 0  # a view starts this many bytes after its operand
        self.recipes: dict[int, Any] = {}  # the tape's, by which operands need gradients
        self.writers: dict[Spec, Rule] = {}  # kernels that write into another tensor
        self.in_place: Rule | None = None  # the kernel that writes into the first operand
        self.spec: Spec
        self.kernel: Kernel


class Primitive:
    """An operation that is not written in terms of others.

    `signature` names the operands and, after a semicolon, the parameters: "x, index; dim".
    Operands are tensors, or values such as numbers on which only the kernel depends. The last may
    be starred. Parameters are hashable and take part in the rules.

    `derivatives` has one rule for each operand, or None where no gradient flows. A rule takes the
    result's gradient and then whatever it names: an operand (which is then saved), an operand's
    spec as `x_spec`, a parameter, the result as `out`, or a starred operand's `position`.
    """

    is_view = False

    def __init__(
        self,
        name: str,
        signature: str,
        derivatives: Sequence[Rule | None],
        *,
        can_fail: bool = False,
        is_random: bool = False,
        decompose: Rule | None = None,
    ) -> None:
        operands, _, params = signature.replace(",", " ").partition(";")
        self.name = name
        self.is_variadic = "*" in operands
        self.operand_names = operands.replace("*", "").split()
        self.param_names = params.split()
        self.derivatives = tuple(derivatives)
        self.can_fail = can_fail  # whether some values make the kernel raise
        self.is_random = is_random
        self.decompose = decompose  # the same values from simpler primitives, for the compiler
        self.plans: dict[tuple[Any, ...], Plan] = {}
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
        unknown = set(names) - {*self.operand_names, *specs, *self.param_names, "out", "position"}
        if unknown:
            raise TypeError(f"a derivative of {self.name} asks for {sorted(unknown)}")
        return names

    def plan(self, arguments: tuple[Any, ...]) -> Plan:
        """Apply the rules, which raise every error that needs no values, and cache the outcome."""
        plan = Plan(self, arguments)
        self.prepare(plan)
        if len(self.plans) >= MAX_PLANS:
            self.plans.clear()
        self.plans[arguments] = plan
        return plan

    def prepare(self, plan: Plan) -> None:
        """Set the plan's `spec` and `kernel`."""
        raise NotImplementedError

    def writer(self, plan: Plan, target: Spec, is_first_operand: bool) -> Rule:
        """A kernel that takes the target's array and then the operands'."""
        raise NotImplementedError

    def pull_back(self, rule: Rule, gradient: Any, arguments: Sequence[Any]) -> Any:
        """Apply a derivative rule in reverse mode."""
        return rule(gradient, *arguments)

    def __repr__(self) -> str:
        return self.name


def forget_plans() -> None:
    for primitive in PRIMITIVES.values():
        primitive.plans.clear()
