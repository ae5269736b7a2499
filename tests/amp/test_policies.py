"""The dtypes that autocast gives, against PyTorch's, for every operator in the table of samples.

PyTorch's CUDA tensors are fake here, and Rushlight's are on a simulated GPU.
"""

import contextlib
import dataclasses
import itertools

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import rushlight as rl
from rushlight.amp._policies import POLICIES
from tests.ops.oracle import LIBRARIES, assert_same, is_tensor
from tests.samples import BY_NAME, TESTS_ALL, leaves

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("gpus")]

LOW = {"cpu": "bfloat16", "cuda": "float16"}
# One of PyTorch's three results is low, and which one depends on the shape. All of ours are single.
WIDER = {"pca_lowrank", "svd_lowrank"}
# PyTorch refuses these on a GPU, or cannot fake them without one.
NOT_FAKED = {
    "binary_cross_entropy", "corrcoef", "cov", "gaussian_nll_loss", "gru_cell", "lstm_cell",
    "matrix_power",
}  # fmt: skip


def last_name(name):
    return name.rpartition(".")[2]


@contextlib.contextmanager
def casting(library, device, enabled=True):
    with library.autocast(device, enabled=enabled):
        if library is torch:  # which turns it off where there is no GPU
            torch.set_autocast_enabled(device, enabled)
        yield


def mixes(sample, device):
    """A dtype for each input: all low, all single, and the first unlike the others."""
    free = [at for at, each in enumerate(sample.inputs) if not each.dtype]
    kinds = LOW[device], "float32"
    return {
        tuple(
            each.dtype or (first if at == free[0] else rest)
            for at, each in enumerate(sample.inputs)
        )
        for first in kinds
        for rest in kinds
        if free
    }


def result_dtypes(library, sample, device, mix, enabled):
    """None if the call is refused."""

    def prepare(*args):
        with casting(library, device, enabled=False):
            return sample.prepare(*args)

    bare = dataclasses.replace(sample, prepare=sample.prepare and prepare, settle=None)
    pairs = [(x, getattr(library, y)) for x, y in zip(sample.tensors(library), mix, strict=True)]
    is_fake = library is torch and device == "cuda"
    with FakeTensorMode(allow_non_fake_inputs=True) if is_fake else contextlib.nullcontext():
        tensors = [
            torch.empty(x.shape, dtype=dtype, device=device) if is_fake else x.to(device, dtype)
            for x, dtype in pairs
        ]
        try:
            with casting(library, device, enabled):
                results = bare.call(library, *tensors)
        except Exception:  # PyTorch's fakes fail in many ways
            return None
    return [str(each.dtype) for each in leaves(results) if is_tensor(each)]


def is_autocasts_fault(sample, device, mix, actual, expected):
    """It is not if neither library casts here, or if ours only accepts one more call."""
    ours, theirs = (result_dtypes(each, sample, device, mix, False) for each in (rl, torch))
    return theirs != expected or ours not in (actual, None)


@pytest.mark.parametrize("device", LOW)
def test_every_operator_gives_pytorchs_dtypes(device):
    wrong, compared = [], set()
    names = [name for name in BY_NAME if name not in WIDER]
    for name in names:
        takes_all = TESTS_ALL or last_name(name) in POLICIES[device]
        for sample in BY_NAME[name][: None if takes_all else 1]:
            for mix in mixes(sample, device):
                expected = result_dtypes(torch, sample, device, mix, True)
                if expected is not None:
                    compared.add(last_name(name))
                    actual = result_dtypes(rl, sample, device, mix, True)
                    case = sample, device, mix, actual, expected
                    if actual != expected and is_autocasts_fault(*case):
                        wrong.append(case)
    assert not wrong
    listed = POLICIES[device].keys() & map(last_name, names)
    assert listed - compared <= (NOT_FAKED if device == "cuda" else set())


@pytest.mark.parametrize(("device", "key"), [("cpu", "AutocastCPU"), ("cuda", "AutocastCUDA")])
def test_whatever_pytorch_lists_has_a_policy(device, key):
    """This covers what has no sample or cannot be faked."""
    listed = {
        name.removeprefix("aten::").partition(".")[0].removeprefix("linalg_").removeprefix("fft_")
        for name in torch._C._dispatch_get_all_op_names()
        if torch._C._dispatch_has_kernel_for_dispatch_key(name, key)
    }
    spaces = rl, rl.nn.functional, rl.linalg, rl.fft
    ours = {name for name in listed if any(hasattr(space, name) for space in spaces)}
    assert len(ours) > 70
    assert ours - POLICIES[device].keys() <= {"cat", "stack"}  # which promote by themselves


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij->", [(2, 3)]),
        ("i,j->", [(2,), (3,)]),
        ("ij,jk->ik", [(2, 1), (1, 3)]),
        ("ij,jk->ik", [(2, 3), (1, 3)]),
        ("ij,jk->ik", [(2, 3), (3, 2)]),
        ("ij,ij->i", [(2, 3), (2, 3)]),
        ("ij,j,i->i", [(2, 3), (3,), (2,)]),
    ],
)
def test_einsum_on_the_cpu_rounds_only_the_products_that_it_sums(equation, shapes):
    def contracted(library):
        library.manual_seed(0)
        with library.autocast("cpu"):
            return library.einsum(equation, *(1000 + library.rand(shape) for shape in shapes))

    expected, actual = map(contracted, LIBRARIES)
    assert_same(actual, expected, tolerance=1e-6)


def test_a_covariance_is_centred_before_it_is_rounded():
    x = 1000 + rl.rand(2, 50)
    with rl.autocast("cpu"):
        actual = rl.cov(x)
    rl.testing.assert_close(actual, rl.cov(x).bfloat16())


def test_operator_forms_on_a_gpu():
    x = rl.full((2, 2), 512.0, device="cuda").half()
    with rl.autocast("cuda"):
        results = x**2, 2**x, 1 / x, x.float() @ x, x / 2
    assert [each.dtype for each in results] == [rl.float32] * 3 + [rl.float16] * 2


def test_binary_cross_entropy_is_refused_on_a_gpu():
    x = rl.rand(2, device="cuda")
    with rl.autocast("cuda"), pytest.raises(RuntimeError, match="unsafe to autocast"):
        rl.nn.BCELoss()(x, x)


RECURRENT = ["RNN", "GRU", "LSTM", "RNNCell", "GRUCell", "LSTMCell"]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("kind", [*(each for each in RECURRENT if each != "LSTM"), "packed LSTM"])
def test_recurrent_layers_on_the_cpu(kind, dtype):
    def results(library):
        library.manual_seed(0)
        layer = getattr(library.nn, kind.removeprefix("packed "))(2, 3)
        x = library.rand(4, 2).to(getattr(library, dtype))
        if "packed" in kind:
            x = library.nn.utils.rnn.pack_sequence([x, x[:2]])
        with library.autocast("cpu"):
            return [each for each in leaves(layer(x)) if is_tensor(each)]

    expected, actual = map(results, LIBRARIES)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_same(ours, theirs, tolerance=0.02)


@pytest.mark.parametrize("low", ["float16", "bfloat16"])
@pytest.mark.parametrize("kind", ["RNN", "LSTM", "RNNCell", "LSTMCell"])
def test_recurrent_layers_on_a_gpu(kind, low):
    """PyTorch can fake neither its modules nor a GRU, so this calls the functions beneath."""
    for given, carried in itertools.product([low, "float32"], repeat=2):

        def operands(library, given=given, carried=carried):
            batch = (4,) if "Cell" in kind else (1, 4)
            x = library.zeros(*batch, 2, device="cuda", dtype=getattr(library, given))
            hx = library.zeros(*batch, 3, device="cuda", dtype=getattr(library, carried))
            return x, (hx, hx) if "LSTM" in kind else hx

        layer = getattr(rl.nn, kind)(2, 3, device="cuda")
        with rl.autocast("cuda", getattr(rl, low)):
            actual = leaves(layer(*operands(rl)))
        function = kind.lower().replace("rnn", "rnn_tanh").replace("cell", "_cell")
        with FakeTensorMode(), casting(torch, "cuda"):
            torch.set_autocast_dtype("cuda", getattr(torch, low))
            weights = [torch.empty(each.shape, device="cuda") for each in layer.parameters()]
            rest = weights if "Cell" in kind else (weights, True, 1, 0.0, False, False, False)
            expected = leaves(getattr(torch, function)(*operands(torch), *rest))
        assert [str(x.dtype) for x in actual] == [str(x.dtype) for x in expected]


@pytest.mark.parametrize("is_autocast", [True, False])
@pytest.mark.parametrize("kind", RECURRENT)
def test_recurrent_layers_round_once(kind, is_autocast):
    """A sum over 600 times would stall in bfloat16."""
    layer = getattr(rl.nn, kind)(2, 3, device="cuda").bfloat16()
    x = rl.rand(600, 2, device="cuda").bfloat16()

    def results(layer, x, is_autocast):
        with rl.autocast("cuda", rl.bfloat16, enabled=is_autocast):
            output = leaves(layer(x))[0]
        gradients = rl.autograd.grad(output.float().sum(), list(layer.parameters()))
        return [each.bfloat16() for each in (output, *gradients)]

    actual = results(layer.float() if is_autocast else layer, x, is_autocast)
    rl.testing.assert_close(actual, results(layer.float(), x.float(), False), rtol=0, atol=0)


@pytest.mark.parametrize("is_forward_cast", [True, False])
def test_gradients_taken_inside_a_block_are_no_worse_than_pytorchs(is_forward_cast):
    def gradients(library, sample, dtype, is_cast):
        tensors = sample.tensors(library, dtype, requires_grad=True)
        with library.autocast("cpu", enabled=is_cast and is_forward_cast):
            loss = leaves(sample.call(library, *tensors))[0].float().sin().sum()
        with library.autocast("cpu", enabled=is_cast):
            return library.autograd.grad(loss, tensors)

    for name in "matmul", "nn.functional.linear", "nn.functional.conv2d", "linalg.solve", "prod":
        sample = BY_NAME[name][0]
        exact = gradients(torch, sample, "float64", False)
        theirs, ours = (gradients(each, sample, "float32", True) for each in (torch, rl))
        for actual, expected, truth in zip(ours, theirs, exact, strict=True):
            assert str(actual.dtype) == str(expected.dtype)
            error, allowed = ((torch.tensor(x.tolist()) - truth).norm() for x in (actual, expected))
            assert error <= 2 * allowed + 1e-5 * truth.norm(), sample


@pytest.mark.parametrize(("kind", "device"), [("LSTM", "cpu"), *((x, "cuda") for x in RECURRENT)])
def test_recurrent_layers_that_are_low_throughout(kind, device):
    """PyTorch lists these kernels as low, but needs a GPU, or a certain CPU, to run them."""
    layer, x = getattr(rl.nn, kind)(2, 3, device=device), rl.rand(4, 2, device=device)
    with rl.autocast(device):
        actual = leaves(layer(x))
    expected = [each.to(getattr(rl, LOW[device])) for each in leaves(layer(x))]
    rl.testing.assert_close(actual, expected, rtol=0, atol=0.01)
    actual[0].sum().backward()
    assert {each.grad.dtype for each in layer.parameters()} == {rl.float32}
