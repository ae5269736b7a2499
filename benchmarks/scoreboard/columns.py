"""The scoreboard's columns.

A column is a planner. It studies a case with the oracle alone, and returns either None, if the case
does not apply, or a test to give the candidate. So no failure of the candidate can become an n/a.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from cases import NO_DERIVATIVE, ORACLE, Case, Library, short_name

Test = Callable[[Library], None]

# Relative to an element's size plus the array's typical size. Integers must be equal.
TOLERANCES = {
    **dict.fromkeys(["float64", "complex128", "float", "complex"], 1e-7),
    **dict.fromkeys(["float32", "complex64"], 5e-4),
    **dict.fromkeys(["float16", "bfloat16"], 1e-2),
}
STEP, STEP_TOLERANCE = 1e-6, 1e-4  # Finite differences.
DRAWS = 40  # Calls of a random operator that make up its distribution.


class MismatchError(Exception):
    """The candidate gave a wrong answer."""


@dataclass(frozen=True)
class Value:
    """A tensor or Python number, copied out of its library."""

    dtype: str
    array: np.ndarray

    @classmethod
    def of(cls, x: Any) -> Value:
        if not hasattr(x, "dtype"):
            return cls(type(x).__name__, np.array(x))
        dtype = short_name(x.dtype)
        return cls(dtype, np.array((x.float() if dtype == "bfloat16" else x).numpy(force=True)))


def read(results: Sequence[Any]) -> list[Value]:
    return [Value.of(x) for x in results]


def specs(results: Sequence[Any]) -> list[str]:
    return [
        f"{short_name(x.dtype)}{list(x.shape)}" if hasattr(x, "dtype") else type(x).__name__
        for x in results
    ]


def require_equal(what: str, actual: Any, expected: Any) -> None:
    if actual != expected:
        raise MismatchError(f"{what}: {actual}, expected {expected}".replace("'", ""))


def require_close(
    what: str, actual: Sequence[Value], expected: Sequence[Value], tolerance: float = 0.0
) -> None:
    """Compare dtypes, shapes and values, to the dtype's tolerance or the given one if looser."""
    require_equal(f"number of {what}s", len(actual), len(expected))
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        a, b = got.array, want.array
        require_equal(f"{what} {index}", (got.dtype, a.shape), (want.dtype, b.shape))
        wrong = a != b
        if want.dtype in TOLERANCES and wrong.any():
            sizes = np.abs(b[np.isfinite(b) & (b != 0)])
            typical = 1 + (float(np.median(sizes)) if sizes.size else 0)
            rtol = max(tolerance, TOLERANCES[want.dtype])
            wrong = ~np.isclose(a, b, rtol, rtol * typical, equal_nan=True)
        if wrong.any():
            at = tuple(np.argwhere(wrong)[0].tolist())
            raise MismatchError(f"{what} {index} at {list(at)}: {a[at]}, expected {b[at]}")


def close(actual: Sequence[Value], expected: Sequence[Value], tolerance: float) -> bool:
    try:
        require_close("value", actual, expected, tolerance)
    except MismatchError:
        return False
    return True


def attempt(function: Callable[..., Any], *args: Any) -> Any:
    """What the oracle answers, or None if it refuses."""
    try:
        return function(*args)
    except Exception:
        return None


@dataclass(frozen=True)
class Traits:
    """What a call of the oracle reveals about a case."""

    random: bool
    mutates: bool
    returns_tensors: bool


def study(case: Case, tensors: Sequence[torch.Tensor] | None = None) -> Traits | None:
    """The case's traits, or None if the oracle rejects it."""
    tensors = case.tensors if tensors is None else tensors
    inputs, state = ORACLE.adopt(tensors), torch.get_rng_state()
    outputs = attempt(ORACLE.bind(case), *inputs)
    if outputs is None:
        return None
    return Traits(
        random=not torch.equal(state, torch.get_rng_state()),
        mutates=any(t._version for t in inputs) or not close(read(inputs), read(tensors), 0),
        returns_tensors=bool(outputs) and all(isinstance(x, torch.Tensor) for x in outputs),
    )


def second_inputs(case: Case) -> list[torch.Tensor]:
    """Other valid inputs for the case if possible, so that mixed or stale results show."""
    tensors = case.redrawn()
    return tensors if study(case, tensors) else case.tensors


def observe(
    lib: Library, case: Case, function: Callable[..., Any], tensors: Sequence[torch.Tensor]
) -> tuple[list[str], list[Value], list[Value]]:
    """Call on fresh inputs: the outputs' specs, their canonical values, the inputs afterwards."""
    inputs = lib.adopt(tensors)
    outputs = list(function(*inputs))
    return specs(outputs), read(lib.canonical(case, inputs, outputs)), read(inputs)


def require_same(case: Case, actual: tuple, expected: tuple) -> None:
    """Compare two observations, no more finely than the case's least precise input allows."""
    tolerance = max((TOLERANCES.get(short_name(t.dtype), 0) for t in case.tensors), default=0)
    require_equal("outputs", actual[0], expected[0])
    require_close("output", actual[1], expected[1], tolerance)
    require_close("input (after the call)", actual[2], expected[2], tolerance)


def plan_value(case: Case) -> Test | None:
    if not (traits := study(case)):
        return None
    if traits.random:
        return plan_distribution(case)
    expected = observe(ORACLE, case, ORACLE.bind(case), case.tensors)
    return lambda lib: require_same(
        case, observe(lib, case, lib.bind(case), case.tensors), expected
    )


def plan_distribution(case: Case) -> Test:
    """Compare, over many draws, the share of a result that lies below each of a few quantiles."""

    def draw(lib: Library, seed: int) -> tuple[list[str], np.ndarray]:
        lib.find("manual_seed")(seed)
        function = lib.bind(case)
        calls = [observe(lib, case, function, case.tensors) for _ in range(DRAWS)]
        rows = [np.concatenate([v.array.ravel() for v in values]) for _, values, _ in calls]
        table = np.stack(rows)
        table = np.hstack([table.real, table.imag]) if np.iscomplexobj(table) else table
        return calls[0][0], np.nan_to_num(table.astype(float), posinf=1e300, neginf=-1e300)

    expected_specs, expected = draw(ORACLE, 0)

    def test(lib: Library) -> None:
        actual_specs, actual = draw(lib, 1)
        require_equal("outputs", actual_specs, expected_specs)
        for cut in np.quantile(expected, [0.05, 0.25, 0.5, 0.75, 0.95]) if expected.size else ():
            for edge in cut + np.array([-1e-3, 1e-3]) * (1 + abs(cut)):  # Clear of point masses.
                a, b = (actual < edge).mean(axis=1), (expected < edge).mean(axis=1)
                if abs(a.mean() - b.mean()) > 0.01 + 7 * np.sqrt((a.var() + b.var()) / DRAWS):
                    shares = f"{a.mean():.0%} of draws are below {edge:.3g}"
                    raise MismatchError(f"{shares}, expected {b.mean():.0%}")

    return test


def _noise(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    return [torch.randn(t.shape, dtype=t.dtype) for t in tensors]


def _dot(left: Sequence[Value], right: Sequence[torch.Tensor]) -> list[Value]:
    total = sum(np.vdot(a.array, b.array).real for a, b in zip(left, read(right), strict=True))
    return [Value("float64", np.array(total))]


class Derivatives:
    """A case as a function f of its differentiable inputs, with a tangent v and a cotangent u."""

    def __init__(self, case: Case, traits: Traits) -> None:
        self.case, self.random = case, traits.random
        self.varied = [i for i, t in enumerate(case.tensors) if t.requires_grad]
        self.kept: list[int] | None = None
        function, primals = self._at(ORACLE, 0.0)
        outputs = function(*(x.requires_grad_() for x in primals))
        self.kept = [i for i, y in enumerate(outputs) if y.requires_grad]
        self.v, self.u = _noise(primals), _noise([outputs[i] for i in self.kept])

    def _at(self, lib: Library, step: float) -> tuple[Callable[..., tuple], list[Any]]:
        """f, and the point that lies a step along v."""
        call, tensors = lib.bind(self.case, on_domain=True), list(self.case.tensors)
        for i, v in zip(self.varied, self.v, strict=True) if step else ():
            tensors[i] = tensors[i].detach().clone().add_(step * v)
        inputs = [lib.adopt([t])[0].detach() for t in tensors]

        def function(*primals: Any) -> tuple:
            chosen = dict(zip(self.varied, primals, strict=True))
            arguments = [chosen.get(i, x) for i, x in enumerate(inputs)]
            if self.random:
                lib.find("manual_seed")(0)
            outputs = lib.canonical(self.case, arguments, call(*arguments))
            return tuple(outputs if self.kept is None else (outputs[i] for i in self.kept))

        return function, [inputs[i] for i in self.varied]

    @staticmethod
    def _pull(lib: Library, outputs: Any, inputs: Any, cotangents: Any, **options: bool) -> list:
        grad = lib.find("autograd.grad")
        found = grad(outputs, inputs, cotangents, allow_unused=True, **options) if outputs else None
        pairs = zip(found or [None] * len(inputs), inputs, strict=True)
        return [lib.find("zeros_like")(x) if g is None else g for g, x in pairs]

    def value(self, lib: Library, step: float = 0.0) -> list[Value]:
        function, primals = self._at(lib, step)
        return read(function(*primals))

    def vjp(self, lib: Library, step: float = 0.0) -> list[Value]:
        function, primals = self._at(lib, step)
        outputs = function(*(x.requires_grad_() for x in primals))
        return read(self._pull(lib, outputs, primals, lib.adopt(self.u)))

    def jvp(self, lib: Library) -> list[Value]:
        function, primals = self._at(lib, 0.0)
        return read(lib.find("func.jvp")(function, tuple(primals), tuple(lib.adopt(self.v)))[1])

    def second(self, lib: Library) -> list[Value]:
        """The gradient of vjp·v: for the inputs a Hessian product, and for u the jvp."""
        function, primals = self._at(lib, 0.0)
        u, v = [x.requires_grad_() for x in lib.adopt(self.u)], lib.adopt(self.v)
        outputs = function(*(x.requires_grad_() for x in primals))
        first = self._pull(lib, outputs, primals, u, create_graph=True)
        live = [i for i, g in enumerate(first) if g.requires_grad]
        return read(self._pull(lib, [first[i] for i in live], primals + u, [v[i] for i in live]))

    def vjp_and_value(self, lib: Library, step: float) -> list[Value]:
        """The function whose slope along v is `second`."""
        return self.vjp(lib, step) + self.value(lib, step)

    def smooth(self, function: Callable[[Library, float], list[Value]]) -> bool:
        """Whether finite differences can judge here: no kink, and a gradient that is the slope.

        Some gradients are deliberately not the slope, such as a cast's or a padding row's.
        """
        left, right = slope(function, ORACLE, -STEP, 0), slope(function, ORACLE, 0, STEP)
        if not all(np.isfinite(x.array).all() for x in left):
            return False
        measured, claimed = _dot(slope(self.value, ORACLE), self.u), _dot(self.vjp(ORACLE), self.v)
        return close(left, right, STEP_TOLERANCE) and close(measured, claimed, STEP_TOLERANCE)


def slope(
    function: Callable[[Library, float], list[Value]],
    lib: Library,
    start: float = -STEP,
    stop: float = STEP,
) -> list[Value]:
    pairs = zip(function(lib, start), function(lib, stop), strict=True)
    return [Value(a.dtype, np.asarray((b.array - a.array) / (stop - start))) for a, b in pairs]


def differentiate(case: Case) -> Derivatives | None:
    """The case's derivatives, if the oracle has a gradient for it that is not empty."""
    if case.op.full_name in NO_DERIVATIVE or not (traits := study(case)):
        return None
    if not any(t.requires_grad and t.numel() for t in case.tensors):
        return None
    f = attempt(Derivatives, case, traits)
    return f if f and f.kept and attempt(f.vjp, ORACLE) else None


def plan_grad(case: Case) -> Test | None:
    if not (f := differentiate(case)):
        return None
    if not f.random:
        expected = f.vjp(ORACLE)
        return lambda lib: require_close("gradient", f.vjp(lib), expected)
    if not attempt(f.smooth, f.value):
        return None
    return lambda lib: require_close(
        "directional derivative",
        _dot(f.vjp(lib), f.v),
        _dot(slope(f.value, lib), f.u),
        STEP_TOLERANCE,
    )


def plan_slope(
    f: Derivatives,
    what: str,
    rule: Callable[[Library], list[Value]],
    function: Callable[[Library, float], list[Value]],
) -> Test | None:
    """Test that `rule` gives the slope of `function`.

    The oracle's rule is the reference, unless it is absent, random or contradicted by the oracle's
    own finite differences. Then the candidate's finite differences are.
    """
    expected = None if f.random else attempt(rule, ORACLE)
    smooth = attempt(f.smooth, function)
    if expected and (not smooth or close(expected, slope(function, ORACLE), STEP_TOLERANCE)):
        return lambda lib: require_close(what, rule(lib), expected)
    if not smooth:
        return None

    def test(lib: Library) -> None:
        if not f.random:  # Being consistent with a wrong function is not enough.
            require_close("lower-order result", function(lib, 0.0), function(ORACLE, 0.0))
        require_close(f"{what} (by differences)", rule(lib), slope(function, lib), STEP_TOLERANCE)

    return test


def plan_grad2(case: Case) -> Test | None:
    f = differentiate(case)
    return plan_slope(f, "second derivative", f.second, f.vjp_and_value) if f else None


def plan_jvp(case: Case) -> Test | None:
    f = differentiate(case)
    return plan_slope(f, "tangent", f.jvp, f.value) if f else None


def transformable(case: Case) -> Traits | None:
    """The case's traits, if it yields tensors whose shapes are known without reading any data."""
    traits = study(case)
    return traits if traits and traits.returns_tensors and not case.data_dependent else None


def plan_vmap(case: Case) -> Test | None:
    """Batch every tensor along its first dimension, then one tensor alone along its last."""
    traits = transformable(case)
    if not traits or not case.tensors or case.op.name.startswith("as_strided"):
        return None  # as_strided addresses storage, which a batch lays out as it likes.
    count, others = len(case.tensors), second_inputs(case)
    batches = [([0] * count, [case.tensors, others, others])]
    lone = int(torch.randint(count, ()))
    mixed = [others[i] if i == lone else t for i, t in enumerate(case.tensors)]
    if not traits.mutates and study(case, mixed):  # A batch cannot be written to a lone tensor.
        dims = [t.ndim if i == lone else None for i, t in enumerate(case.tensors)]
        batches.append((dims, [mixed, case.tensors]))

    def test(lib: Library) -> None:
        function = lib.bind(case)
        for dims, rows in batches:
            stacked = [
                column[0] if dim is None else torch.stack(column).movedim(0, dim)
                for dim, column in zip(dims, zip(*rows, strict=True), strict=True)
            ]
            batched = lib.find("func.vmap")(function, in_dims=tuple(dims), randomness="different")
            outputs = batched(*lib.adopt(stacked))
            require_equal("batch sizes", {y.shape[0] for y in outputs}, {len(rows)})
            for index, row in enumerate(rows):
                got = [y[index] for y in outputs]
                wanted_specs, wanted, _ = observe(lib, case, function, row)
                require_equal(f"in_dims={dims} outputs", specs(got), wanted_specs)
                if not traits.random:
                    got = read(lib.canonical(case, lib.adopt(row), got))
                    require_close(f"in_dims={dims} row {index} output", got, wanted)

    return test


def _layouts(tensors: Sequence[Any]) -> list[list[int | None]]:
    """The strides that matter: those of dimensions with something to step to."""
    return [
        [
            s if n > 1 and 0 not in t.shape else None
            for n, s in zip(t.shape, t.stride(), strict=True)
        ]
        for t in tensors
    ]


def plan_fake(case: Case) -> Test | None:
    def test(lib: Library) -> None:
        function, mode = lib.bind(case), lib.find("_subclasses.fake_tensor.FakeTensorMode")()
        real = function(*lib.adopt(case.tensors))
        inputs = [mode.from_tensor(t) for t in lib.adopt(case.tensors)]
        with mode:
            fake = function(*inputs)
        require_equal("fake outputs", specs(fake), specs(real))
        require_equal("fake strides", _layouts(fake), _layouts(real))
        if any(0 not in t.shape and attempt(Value.of, t) for t in fake):
            raise MismatchError("a fake output has values")

    return test if transformable(case) else None


def _raised(lib: Library, case: Case) -> str | None:
    """The built-in exception that the call raises, counting a library's own as its base."""
    function, inputs = lib.bind(case), lib.adopt(case.tensors)
    try:
        function(*inputs)
    except Exception as error:
        return next(c.__name__ for c in type(error).__mro__ if c.__module__ == "builtins")
    return None


def plan_errors(case: Case) -> Test | None:
    if not (expected := attempt(_raised, ORACLE, case)):
        return None
    return lambda lib: require_equal("raised", _raised(lib, case) or "nothing", expected)


def plan_compile(case: Case) -> Test | None:
    """Call four times, the third time with other values, which a stale graph gets wrong."""
    if not (traits := transformable(case)):
        return None
    calls = [case.tensors, case.tensors, second_inputs(case), case.tensors]

    def test(lib: Library) -> None:
        if lib.api is torch:
            torch.compiler.reset()  # Every case shares one code object, whose recompiles it limits.
        eager = lib.bind(case)
        compiled = lib.find("compile")(eager, fullgraph=True)
        for seed, tensors in enumerate(calls):
            observations = []
            for function in (compiled, eager):
                if traits.random:
                    lib.find("manual_seed")(seed)
                observations.append(observe(lib, case, function, tensors))
            require_same(case, *observations)

    return test


@dataclass(frozen=True)
class Column:
    """A planner and the samples it is given."""

    plan: Callable[[Case], Test | None]
    dtypes: tuple[torch.dtype, ...]  # Empty for the error inputs.
    every_dtype: bool = False  # Otherwise only the first that the operator supports.
    requires_grad: bool = False
    share: float = 1.0  # Of --samples.


DTYPES = (torch.float64, torch.float32, torch.int64, torch.bool, torch.complex128)
DIFFERENTIABLE = (torch.float64, torch.complex128)
COLUMNS = {
    "value": Column(plan_value, DTYPES, every_dtype=True),
    "grad": Column(plan_grad, DIFFERENTIABLE, requires_grad=True),
    "grad2": Column(plan_grad2, DIFFERENTIABLE, requires_grad=True),
    "jvp": Column(plan_jvp, DIFFERENTIABLE, requires_grad=True),
    "vmap": Column(plan_vmap, DTYPES),
    "fake": Column(plan_fake, DTYPES),
    "errors": Column(plan_errors, ()),
    "compile": Column(plan_compile, DTYPES, share=1 / 3),  # Each case builds a program.
}
