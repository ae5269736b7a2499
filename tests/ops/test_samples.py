"""Every sample against PyTorch: values, layout, aliasing, gradients and the other forms."""

import inspect
import operator

import numpy as np
import pytest
import torch

import rushlight
from rushlight._subclasses.interception import is_function as is_function_like
from tests.ops.oracle import LIBRARIES, TOLERANCES, assert_same, is_tensor
from tests.samples import BY_NAME, LAYOUTS, leaves
from tests.samples.table import NOT_OPERATORS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
every_operator = pytest.mark.parametrize("name", BY_NAME)

REFUSALS = (RuntimeError, TypeError, ValueError, IndexError)
ALWAYS_WORK = ("float32", "float64")
# PyTorch's own `gradcheck` fails for these, so they are held against finite differences.
WRONG_GRADIENTS = ("as_strided_scatter",)


def exists(library, name):
    try:
        operator.attrgetter(name)(library)
    except AttributeError:
        return False
    return True


def run(sample, library, tensors, **options):
    library.default_generator.manual_seed(0)
    return sample.call(library, *tensors, **options)


def check_each(check, cases):
    """Report every case that fails, and not only the first."""
    failures = []
    for case in cases:
        try:
            check(*case)
        except Exception as error:
            failures.append(f"{case}: {type(error).__name__}: {str(error).splitlines()[0]}")
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)


def relation(result, tensors):
    """How each result stands to the inputs: one of them, a view of one, or new memory."""

    def shares(first, second):
        address, (low, high) = first.data_ptr(), span(second)
        return first.numel() > 0 and low <= address < high

    def span(tensor):
        last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride()))  # noqa: B905
        return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size()

    return [
        [shares(each, tensor) for tensor in tensors if tensor.numel()]
        for each in leaves(result)
        if is_tensor(each)
    ]


def check_values(sample, dtype, layout="contiguous", name=None):
    theirs, ours = (sample.tensors(library, dtype, layout) for library in LIBRARIES)
    try:
        expected = run(sample, torch, theirs, name=name)
    except REFUSALS:
        if dtype in ALWAYS_WORK:
            assert layout != "contiguous" or name, "PyTorch refuses this sample"
            with pytest.raises(REFUSALS):
                run(sample, rushlight, ours, name=name)
        return
    actual = run(sample, rushlight, ours, name=name)
    tolerance = TOLERANCES.get(f"torch.{dtype}", 0)
    compared = {"values": sample.has_values, "strides": sample.has_strides, "tolerance": tolerance}
    assert_same(actual, expected, **compared)
    assert_same(ours, theirs, tolerance=tolerance)
    assert relation(actual, ours) == relation(expected, theirs), "the aliasing differs"


@every_operator
def test_values_strides_and_aliasing(name):
    cases = [(sample, dtype) for sample in BY_NAME[name] for dtype in sample.differing_dtypes]
    cases += [(sample, "float32", layout) for sample in BY_NAME[name] for layout in LAYOUTS[1:]]
    check_each(check_values, cases)


def weighted_sum(library, results, rng):
    """A real scalar that depends on every element in its own way, and not linearly."""
    total = 0
    for result in results:
        weights = rng.uniform(0.5, 1.5, (2, *result.shape))
        weights = weights[0] + 1j * weights[1] if result.is_complex() else weights[0]
        scaled = result * library.from_numpy(np.array(weights))
        total = total + (scaled + scaled * scaled / 8).real.sum()
    return total


def derivatives(library, sample, dtype, name):
    """Which results require grad, and then the gradients of first and second order."""
    tensors = sample.tensors(library, dtype, requires_grad=True)
    inputs = [tensor for tensor in tensors if tensor.requires_grad]
    results = run(sample, library, [tensor.clone() for tensor in tensors], name=name)
    results = [result for result in leaves(results) if is_tensor(result)]
    yield [result.requires_grad for result in results]
    rng = np.random.default_rng(0)
    for _ in range(2):
        # The inputs join the loss, so that it always has a gradient with a gradient.
        loss = weighted_sum(library, [*results, *inputs], rng)
        results = library.autograd.grad(loss, inputs, create_graph=True) if inputs else []
        yield results


def where_defined(ours, theirs):
    """PyTorch multiplies by masks, so it has NaN at some points that have a derivative."""
    if not any(is_tensor(each) and each.isnan().any() for each in theirs):
        return ours, theirs
    defined = [(~each.isnan()).numpy() for each in theirs]
    return ([each[at] for each, at in zip(side, defined, strict=True)] for side in (ours, theirs))


def check_gradients(sample, dtype, name=None):
    if sample.name in WRONG_GRADIENTS:
        tensors = sample.tensors(rushlight, dtype, requires_grad=True)
        for check in (rushlight.autograd.gradcheck, rushlight.autograd.gradgradcheck):
            assert check(lambda *each: sample.call(rushlight, *each, name=name), tensors)
        return
    expected = []
    try:
        expected.extend(derivatives(torch, sample, dtype, name))
    except REFUSALS:
        assert expected or dtype != "float64" or name, "PyTorch refuses this sample"
    if expected and any(expected[0]):
        for theirs, ours in zip(expected, derivatives(rushlight, sample, dtype, name)):  # noqa: B905
            tolerance = 1e-6 if "float" in sample.name or "hardsigmoid" in sample.name else 0
            assert_same(*where_defined(ours, theirs), strides=False, tolerance=tolerance)
    elif expected:
        assert next(derivatives(rushlight, sample, dtype, name)) == expected[0]


@every_operator
def test_first_and_second_gradients(name):
    samples = BY_NAME[name]
    cases = [
        (s, dtype)
        for s in samples
        for dtype in ("float64", "complex128")
        if dtype in s.differing_dtypes
    ]
    check_each(check_gradients, cases)


def other_forms(name):
    """The method and the in-place method that a function's samples also stand for."""
    stem = f"Tensor.{name.removeprefix('Tensor.')}"
    forms = [form for form in (stem, f"{stem}_") if exists(rushlight, form)]
    return [form for form in forms if form not in BY_NAME]


@pytest.mark.parametrize(
    ("name", "form"), [(name, form) for name in BY_NAME for form in other_forms(name)]
)
def test_method_and_in_place_forms(name, form):
    samples = [s for s in BY_NAME[name] if s.args and s.inputs and s.args[0] is s.inputs[0]]
    assert samples
    if name == "repeat_interleave":  # its form with counts alone is no method
        samples = [sample for sample in samples if len(sample.args) > 1]
    if form.endswith("_"):
        samples = [sample for sample in samples if "dtype" not in sample.kwargs]
    # After a logical operation in place, PyTorch keeps the history of the old values.
    if form.endswith("_") and "logical" not in form:
        check_each(check_gradients, [(sample, "float64", form) for sample in samples])
    cases = [(sample, "float32", "permuted", form) for sample in samples]
    cases += [(s, "int64", "contiguous", form) for s in samples if "int64" in s.differing_dtypes]
    check_each(check_values, cases)


def takes_out(name):
    function = operator.attrgetter(name)(rushlight)
    is_function = is_function_like(function) and not name.startswith("Tensor")
    return is_function and {"out", "options"} & set(inspect.signature(function).parameters)


def check_out(sample, is_sized):
    def write(library):
        tensors = sample.tensors(library)
        results = leaves(run(sample, library, tensors))
        outs = [library.ones(each.shape if is_sized else 0, dtype=each.dtype) for each in results]
        returned = run(sample, library, tensors, out=outs[0] if len(outs) == 1 else tuple(outs))
        assert all(map(operator.is_, leaves(returned), outs))
        return outs

    try:
        expected = write(torch)
    except REFUSALS:
        return
    assert_same(write(rushlight), expected, values=sample.has_values, strides=False)


@pytest.mark.parametrize("name", [name for name in BY_NAME if takes_out(name)])
def test_out_form(name):
    check_each(check_out, [(sample, sized) for sample in BY_NAME[name] for sized in (True, False)])


# These are not operators: they handle autograd, global state, or Python's own objects.
WITHOUT_SAMPLES = """
    can_cast promote_types from_numpy get_default_dtype set_default_dtype set_printoptions
    get_num_threads set_num_threads get_rng_state set_rng_state manual_seed initial_seed seed
    is_anomaly_enabled is_grad_enabled is_inference_mode_enabled
    Tensor.backward Tensor.grad Tensor.grad_fn Tensor.is_leaf Tensor.register_hook
    Tensor.grad_dtype
    Tensor.register_post_accumulate_grad_hook Tensor.requires_grad Tensor.requires_grad_
    Tensor.retain_grad Tensor.retains_grad Tensor.data_ptr Tensor.numpy Tensor.__array__
    Tensor.__array_wrap__ Tensor.__copy__ Tensor.__deepcopy__ Tensor.__reduce__ Tensor.__format__
    Tensor.__iter__ Tensor.__delitem__ Tensor.__torch_dispatch__ Tensor.__torch_function__
    Tensor.as_subclass Tensor.cuda get_default_device set_default_device
""".split()  # noqa: SIM905


def public_operators():
    for prefix, module in [("", rushlight), ("linalg.", rushlight.linalg), ("fft.", rushlight.fft)]:
        yield from (prefix + n for n in module.__all__ if is_function_like(getattr(module, n)))
    for name, _ in inspect.getmembers(rushlight.nn.functional, is_function_like):
        if not name.startswith("_"):
            yield f"nn.functional.{name}"
    for name, value in inspect.getmembers(rushlight.Tensor):
        is_public = name.endswith("__") or not name.startswith("_")
        if is_public and name != "__new__" and (is_function_like(value) or type(value) is property):
            yield f"Tensor.{name}"


def test_every_operator_has_samples():
    covered = {*BY_NAME, *WITHOUT_SAMPLES, *NOT_OPERATORS}
    covered.update(form for name in BY_NAME for form in other_forms(name))
    assert sorted(set(public_operators()) - covered) == []


def test_every_operator_exists_in_pytorch():
    assert [name for name in public_operators() if not exists(torch, name)] == [
        "Tensor.__copy__"  # PyTorch copies through its pickling
    ]
