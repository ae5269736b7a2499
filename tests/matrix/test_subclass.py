"""Subclasses against plain tensors: one forbids reading its values, one using its methods."""

import dataclasses

import pytest

import rushlight as rl
from rushlight.utils._pytree import tree_map
from tests.matrix.harness import (
    as_function,
    assert_agree,
    check_samples,
    every_operator,
    is_spot,
    is_varying,
    noises,
    of_varying,
    two_gradients,
)
from tests.samples import leaves
from tests.subclasses.traps import released, trapped


def unboxed(value):
    return value.inner if isinstance(value, Boxed) else value


class Boxed(rl.Tensor):
    @staticmethod
    def __new__(cls, inner):
        self = rl.Tensor._make_wrapper_subclass(
            cls, inner.shape, strides=inner.stride(), dtype=inner.dtype, device=inner.device
        )
        self.inner = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        def box(value):
            assert isinstance(value, rl.Tensor) or value is None, f"{func} read a value"
            return args[0] if value is unboxed(args[0]) else value if value is None else cls(value)

        if func.__name__.partition(".")[0].endswith("_") and not isinstance(args[0], cls):
            raise RuntimeError(f"{func} writes a boxed value into a plain tensor")
        return tree_map(box, func(*tree_map(unboxed, args), **tree_map(unboxed, kwargs or {})))


def reads_no_values(sample):
    return sample.inputs and not sample.reads_values


def assert_same_when_boxed(function, tensors, is_boxed):
    boxed = [Boxed(x.clone()) if is_boxed(at) else x for at, x in enumerate(tensors)]
    assert_agree(list(map(unboxed, function(*boxed))), function(*tensors))
    partial, values = of_varying(function, tensors)
    if values:
        gradients = two_gradients(*of_varying(function, boxed))
        assert_agree(list(map(unboxed, gradients)), two_gradients(partial, values))


@every_operator
def test_any_of_the_operands_may_be_a_subclass(name):
    def check(sample, dtype):
        function, tensors = as_function(sample), sample.tensors(rl, dtype)
        assert_same_when_boxed(function, tensors, lambda at: True)
        for only in range(len(tensors) if len(tensors) > 1 and dtype == "float64" else 0):
            chosen = (only, 0) if sample.mutates else (only,)
            assert_same_when_boxed(function, tensors, chosen.__contains__)

    check_samples(check, name, where=reads_no_values)


@every_operator
def test_a_subclass_passes_back_through_a_plain_graph(name):
    def check(sample, dtype):
        function, values = of_varying(as_function(sample), sample.tensors(rl, dtype))
        values = [each.requires_grad_() for each in values]
        results = [each for each in function(*values) if each.requires_grad]
        if results:
            cotangents = noises(results, 1)
            plain, boxed = (
                rl.autograd.grad(results, values, each, retain_graph=True, materialize_grads=True)
                for each in (cotangents, list(map(Boxed, cotangents)))
            )
            assert_agree(list(map(unboxed, boxed)), plain)

    check_samples(check, name)


@every_operator
@pytest.mark.usefixtures("gpus")
def test_a_subclass_may_be_a_cpu_scalar(name):
    def check(sample, dtype):
        function = as_function(sample)
        tensors = [x.cuda(1) if x.ndim else x for x in sample.tensors(rl, dtype)]
        try:
            function(*tensors)
        except RuntimeError as error:
            assert "device" in str(error)
            return
        assert_same_when_boxed(function, tensors, lambda at: True)

    def has_a_scalar_and_more(sample):
        return reads_no_values(sample) and len({not each.shape for each in sample.inputs}) == 2

    check_samples(check, name, ["float64"], where=has_a_scalar_and_more)


# PyTorch writes these in Python, as calls of the tensor's own methods.
ASK_THE_SUBCLASS = {
    "Tensor.__contains__",
    "Tensor.__reversed__",
    "nn.functional.log_softmax",
    "nn.functional.softmax",
}


def among_traps(sample):
    """As `as_function`, but the call's operands, and the gradients that reach it, are traps."""

    def prepare(*args):
        return trapped(sample.prepare(*released(args)))

    bare = dataclasses.replace(sample, prepare=sample.prepare and prepare, settle=None)

    def function(*tensors):
        if sample.is_random:
            rl.manual_seed(0)
        if sample.mutates:
            tensors = [tensors[0].clone(), *tensors[1:]]
        results = released(leaves(bare.call(rl, *trapped(tensors))))
        for each in results:
            if isinstance(each, rl.Tensor) and each.grad_fn:
                each.register_hook(trapped)
        results = sample.settle(*results) if sample.settle else results
        results = [each for each in leaves(results) if isinstance(each, rl.Tensor)]
        return results if sample.has_values else list(map(rl.zeros_like, results))

    return function


def released_gradients(function, values):
    """Two orders of gradients, which are plain tensors again when they reach the leaves."""

    def releasing(*leaves):
        for leaf in leaves:
            leaf.register_hook(released)
        return function(*leaves)

    return two_gradients(releasing, values)


@every_operator
def test_no_operator_or_rule_uses_what_a_subclass_overrides(name):
    def check(sample, dtype):
        tensors = sample.tensors(rl, dtype)
        actual, expected = among_traps(sample), as_function(sample)
        assert_agree(actual(*tensors), expected(*tensors))
        if any(map(is_varying, tensors)) and is_spot(sample):
            assert_agree(*(released_gradients(*of_varying(f, tensors)) for f in (actual, expected)))

    check_samples(check, name, where=lambda sample: sample.inputs and name not in ASK_THE_SUBCLASS)
