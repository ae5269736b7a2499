"""`__torch_function__`: subclasses, classes that are no tensors, and modes."""

import gc
import inspect
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight import nn, overrides
from rushlight._subclasses.fake_tensor import FakeTensorMode
from rushlight.nn import functional as F
from rushlight.testing import assert_close
from tests.compiler.replaying import replayed
from tests.matrix.harness import REFUSALS, as_function
from tests.samples import BY_NAME


@pytest.fixture(autouse=True, scope="module")
def classes_are_collected():
    """Each test defines its own, so that other tests run with interception off."""
    yield
    gc.collect()


def tagged_class(library=rl):
    class Tagged(library.Tensor):
        pass

    return Tagged


def logged_class(calls, library=rl):
    class Logged(library.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            calls.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    return Logged


class Calls(overrides.TorchFunctionMode):
    def __init__(self):
        self.calls = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.calls.append(func)
        return func(*args, **kwargs)


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert not done.returncode, done.stderr


@pytest.mark.parametrize(
    "expression",
    [
        "x + 1", "p * x", "1 - x", "x / 2", "x @ x", "-x", "x > 1", "x == 1", "x[0]", "p[x.long()]",
        "len(x)", "x.shape", "x.T", "x.grad", "x.float()", "x.new_zeros(1)", "p.add_(x)",
        "x.max(0)", "torch.cat([p, x])", "torch.add(p, p, out=x)", "torch.zeros_like(x)",
        "torch.as_tensor(x)", "torch.tensor(x)", "x.as_subclass(torch.Tensor)",
        "torch.nn.functional.linear(p, x)", "torch.nn.Parameter(x)",
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:To copy construct")
def test_handler_is_called_as_in_pytorch(expression):
    def outcome(library):
        calls, p = [], library.ones(2, 2)
        x = p.clone().as_subclass(logged_class(calls, library))
        result = eval(expression, {"torch": library, "x": x, "p": p})
        return [func.__name__ for func in calls], type(result).__name__

    assert outcome(rl) == outcome(torch)


NEVER_OFFERED = ("tensor", "as_tensor", "asarray", "is_tensor", "typename", "Tensor.__iter__")


def test_every_operator_is_offered_once_and_keeps_the_class():
    calls = []
    cls = logged_class(calls)
    for name, samples in BY_NAME.items():
        sample = samples[0]
        is_one_call = sample.inputs and not (sample.prepare or sample.settle)
        if not is_one_call or name in NEVER_OFFERED:
            continue
        tensors = sample.tensors(rl, "float64")
        try:
            expected = as_function(sample)(*tensors)
        except REFUSALS:
            continue
        tagged = [x.as_subclass(cls) for x in tensors]
        calls.clear()
        results = as_function(sample)(*tagged)
        assert len(calls) - sample.mutates - (not sample.has_values) == 1, (name, calls)
        assert all(type(each) is cls for each in results), name
        plain = [each.as_subclass(rl.Tensor) for each in results]
        assert_close(plain, expected, equal_nan=True)


def test_handler_is_given_the_public_object():
    calls = []
    x = rl.eye(2).as_subclass(logged_class(calls))
    public = [rl.sin, rl.Tensor.cos, F.relu, rl.linalg.det, rl.fft.fft]
    for function in public:
        function(x)
    assert all(seen is function for seen, function in zip(calls, public, strict=True))
    assert x.ndim == 2 and calls[-1] == rl.Tensor.ndim.__get__
    assert [overrides.resolve_name(func) for func in calls] == [
        "torch.sin",
        "torch.Tensor.cos",
        "torch.nn.functional.relu",
        "torch.linalg.det",
        "torch.fft.fft",
        "torch.Tensor.ndim.__get__",
    ]
    is_member = list(map(overrides.is_tensor_method_or_property, calls))
    assert is_member == [False, True, False, False, False, True]


def test_functions_keep_their_signature_and_pickle_while_intercepted():
    with Calls():
        assert "alpha" in inspect.signature(rl.add).parameters
        assert "keepdim" in inspect.signature(rl.Tensor.sum).parameters
        assert pickle.loads(pickle.dumps([rl.sin, F.relu])) == [rl.sin, F.relu]


def test_subclass_is_asked_before_its_base_and_strangers_do_not_mix():
    base = tagged_class()
    derived, stranger = type("Derived", (base,), {}), tagged_class()
    assert type(base([1.0]) + derived([1.0])) is derived
    with pytest.raises(TypeError, match="add"):
        base([1.0]) + stranger([1.0])


def test_operators_leave_unknown_operands_to_their_own_methods():
    class Right:
        def __rmul__(self, other):
            return "right"

    x = tagged_class()([1.0])
    assert (x * Right(), x == "text", type(x + np.ones(1))) == ("right", False, type(x))


def test_backward_rules_do_not_call_a_handler():
    class OnlyMultiplies(rl.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            if func is not rl.mul:
                return NotImplemented
            with rl._C.DisableTorchFunctionSubclass():
                return func(*args)

    x, scale = rl.ones(2, requires_grad=True), OnlyMultiplies([2.0, 3.0])
    rl.mul(x, scale).sum().backward()
    slopes = rl.func.grad(lambda x: rl.mul(x, scale).sum())(rl.ones(2))
    assert x.grad.tolist() == slopes.tolist() == [2, 3] and type(x.grad) is rl.Tensor


def test_subclass_as_data_and_as_a_parameter_trains_like_a_plain_tensor():
    cls, weights = tagged_class(), []
    for make in (rl.Tensor, cls):
        rl.manual_seed(0)
        model, x = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)), make(rl.randn(4, 3))
        model[0].weight = nn.Parameter(make(model[0].weight.detach()))
        optimizer = rl.optim.AdamW(model.double().parameters(), lr=0.1)
        for _ in range(2):
            loss = model(x.double()).sin().sum()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
        assert type(loss) is make and isinstance(model[0].weight, make)
        weights.append(model[0].weight.tolist())
    assert weights[0] == weights[1]


def test_parameters_fakes_and_classes_that_opt_out_are_not_offered():
    class OptsOut(rl.Tensor):
        __torch_function__ = rl._C._disabled_torch_function_impl

    with FakeTensorMode():
        fake = rl.ones(1)
    assert not overrides.has_torch_function([nn.Parameter(rl.ones(1)), fake, OptsOut([1.0])])
    assert type(OptsOut([1.0]) + 1) is rl.Tensor
    assert overrides.is_tensor_like(fake) and not overrides.is_tensor_like(np.ones(1))


def test_modes_nest_and_come_before_subclasses():
    calls = []
    x = logged_class(calls)([1.0])
    with Calls() as outer, Calls() as inner:
        rl.zeros(1), rl.manual_seed(0), x.sin()
        with rl._C.DisableTorchFunctionSubclass():
            x.cos()
        with rl._C.DisableTorchFunction():
            x.tan()
    assert inner.calls == outer.calls == [rl.zeros, rl.Tensor.sin, rl.Tensor.cos]
    assert calls == [rl.Tensor.sin]


def test_library_function_joins_the_protocol():
    @overrides.wrap_torch_function(lambda x: (x,))
    def doubled(x):
        return x * 2

    calls = []
    x = logged_class(calls)([1.0])
    with Calls() as mode:
        result = doubled(x)
    assert calls == mode.calls == [doubled] and type(result) is type(x)
    with pytest.raises(TypeError, match="doubled"):
        overrides.handle_torch_function(doubled, [rl.ones(1)])


def test_no_code_is_swapped_and_a_class_counts_from_its_first_instance():
    class Tagged(rl.Tensor):
        pass

    code = rl.Tensor.sin.__code__
    with overrides.BaseTorchFunctionMode(), rl.autocast("cpu"):
        assert rl.Tensor.sin.__code__ is code
    x = rl.ones(1)
    x.__class__ = Tagged
    assert type(rl.sin(x)) is Tagged


def test_a_class_that_is_no_tensor_gets_each_call_as_it_was_made():
    class Duck:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func, len(args), kwargs

    x, duck = rl.ones(1), Duck()
    assert rl.add(x, duck, alpha=2) == (rl.add, 2, {"alpha": 2})
    assert rl.sum(duck, 0) == (rl.sum, 2, {})
    assert rl.sum(duck, dim=0, keepdim=False) == (rl.sum, 1, {"dim": 0, "keepdim": False})
    assert rl.cat([duck], axis=1) == (rl.cat, 1, {"axis": 1})
    assert rl.einsum("i,i", x, duck) == (rl.einsum, 3, {})
    assert rl.addcmul(x, x, x, out=duck) == (rl.addcmul, 3, {"out": duck})
    assert F.linear(x, weight=duck) == (F.linear, 1, {"weight": duck})
    assert rl.linalg.solve(x, duck) == (rl.linalg.solve, 2, {})
    assert x + duck == x.add(duck) == (rl.Tensor.add, 2, {})
    assert x[duck] == x[0, duck] == (rl.Tensor.__getitem__, 2, {})


def test_modes_see_the_factories_and_functions_that_modules_call():
    with Calls() as mode:
        layers = rl.nn.Sequential(rl.nn.Linear(1, 1), rl.nn.Tanh())
    assert rl.empty in mode.calls
    x = rl.ones(1)
    with Calls() as mode:
        layers(x)
    assert mode.calls == [F.linear, rl.tanh]


def test_compiled_function_shows_a_mode_every_call():
    fast, x = replayed(lambda x: F.relu(x), lambda: [rl.ones(2)]), rl.ones(2)
    with Calls() as mode:
        fast(x), fast(x)
    assert mode.calls == [F.relu] * 2


def test_compiled_function_guards_what_a_handler_reads():
    class Scaled(rl.Tensor):
        scale = 2.0

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            result = super().__torch_function__(func, types, args, kwargs)
            return result * cls.scale if func is rl.neg else result

    def function(x):
        return rl.neg(x)

    fast = replayed(function, lambda: [rl.ones(1)])
    replayed(function, lambda: [Scaled([1.0])], fast)
    assert (type(fast(Scaled([1.0]))), fast(Scaled([1.0])).item()) == (Scaled, -2)
    with rl._C.DisableTorchFunctionSubclass():
        assert fast(Scaled([1.0])).item() == -1
    Scaled.scale = 5.0
    assert (fast(Scaled([1.0])).item(), fast(rl.ones(1)).item()) == (-5, -1)


@pytest.mark.parametrize("function", [rl.sin, lambda x: x.sin()])
def test_compiled_function_runs_a_handler_with_effects_on_every_call(function):
    calls = []
    x, fast = logged_class(calls)([1.0]), rl.compile(function)
    with warnings.catch_warnings(action="ignore"):
        for _ in range(8):
            fast(x)
    assert [func.__name__ for func in calls] == ["sin"] * 8


def test_a_custom_function_keeps_the_class_of_its_result():
    class Marked(rl.Tensor):
        pass

    class Double(rl.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, gradient: gradient * 2)

    assert type(Double.apply(rl.ones(2, requires_grad=True).as_subclass(Marked))) is Marked


def test_the_first_operator_on_a_class_that_is_no_tensor_consults_it():
    program = """
import rushlight as rl
class Duck:
    __torch_function__ = classmethod(lambda *args: "handled")
assert (rl.ones(1) == Duck()) == "handled"
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_constructor_keeps_the_tangent():
    class Plain(rl.Tensor):
        pass

    forward_ad = rl.autograd.forward_ad
    with forward_ad.dual_level():
        y = 2 * Plain(forward_ad.make_dual(rl.ones(1), rl.ones(1)))
        assert forward_ad.unpack_dual(y).tangent.item() == 2
