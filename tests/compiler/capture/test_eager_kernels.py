from unittest import mock

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight._compiler.capture import eager_kernels
from rushlight._core import dtypes
from tests.compiler.processes import run

CALLS = {
    "gelu": lambda t, x, y: t.nn.functional.gelu(x) * y,
    "power": lambda t, x, y: x.abs() ** 1.5 + y,
    "softmax": lambda t, x, y: (x * 30).softmax(0),
    "transposed": lambda t, x, y: x.T.sin().amax(0),
    "striped": lambda t, x, y: (x.T.sin().contiguous() + y[:, None]).mul_(x.T.detach()),
    "in place": lambda t, x, y: (x * 1).add_(y).mul_(2).exp_(),
    "overlapping": lambda t, x, y: (z := x * 1).add_(z),
    "rows": lambda t, x, y: x[t.arange(len(x)) // 2].cumsum(0),
    "norm": lambda t, x, y: x.norm(dim=1),
    "complex": lambda t, x, y: ((z := t.complex(x, x * y)) * z.conj() * z).imag,
    "slice": lambda t, x, y: x[1:, ::2] * 2,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_one_kernel_serves_every_size_and_gives_pytorchs_values(call):
    def results(library, shape):
        random = np.random.default_rng(0)
        x, y = (
            library.tensor(random.normal(size=s), requires_grad=True) for s in (shape, shape[1])
        )
        result = call(library, x, y)
        result.backward(library.tensor(random.normal(size=result.shape)))
        return result.detach().numpy(), x.grad.numpy()

    with mock.patch.object(eager_kernels, "_recorded", wraps=eager_kernels._recorded) as recorded:
        for at in range(4):
            recorded.reset_mock()
            shape = 400 + at, 340 + 7 * at
            for ours, theirs in zip(results(rl, shape), results(torch, shape), strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)
    assert not recorded.called


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "complex64", "complex128"])
def test_a_large_fill_has_the_values_of_a_small_one(name):
    model = rl.zeros(2**9, 2**8, dtype=getattr(rl, name)).T
    for value in [1, -3, 2049, 0.1, -0.0, float("inf")] * 4:
        filled = rl.full_like(model, value)
        assert filled.stride() == model.stride()
        assert filled.equal(rl.full((), value, dtype=model.dtype).expand(model.shape))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_nextafter_gives_pytorchs_bits(dtype):
    limits = np.finfo(dtype)
    sizes = np.array([0, limits.smallest_subnormal, limits.tiny, 1, limits.max, np.inf, np.nan])
    values = np.tile(np.concatenate([sizes, -sizes]).astype(dtype), 20)
    expected = torch.nextafter(torch.tensor(values)[:, None], torch.tensor(values)).numpy()
    for _ in range(5):
        found = rl.nextafter(rl.tensor(values)[:, None], rl.tensor(values)).numpy()
        np.testing.assert_array_equal(found, expected)
        assert (np.signbit(found) == np.signbit(expected))[~np.isnan(found)].all()


@pytest.mark.parametrize(
    ("family", "letter", "most"),
    [
        ("chebyshev", "t", 16),
        ("chebyshev", "v", 4),
        ("hermite", "h", 8),
        ("hermite", "he", 3),
        ("laguerre", "l", 7),
        ("legendre", "p", 17),
    ],
)
def test_many_polynomials_have_the_values_and_slopes_of_a_few(family, letter, most):
    def results(x, n):
        values = getattr(rl.special, f"{family}_polynomial_{letter}")(x.requires_grad_(), n)
        return values.detach(), rl.autograd.grad(values.sum(), x)[0]

    x, n = rl.linspace(-1.5, 1.5, 2000).double()[:, None], rl.linspace(-2, most + 0.5, 40).double()
    for odd in (0.0, float("inf")):
        x[0] = odd
        for degree in (n, n[-1].item()):
            wide = x.repeat(1, 20) if isinstance(degree, float) else x.clone()
            parts = zip(*(results(each.clone(), degree) for each in wide.chunk(8)), strict=True)
            expected = tuple(map(rl.cat, parts))
            rl.testing.assert_close(results(wide, degree), expected, equal_nan=True)


def test_a_result_does_not_depend_on_earlier_calls():
    x = rl.linspace(-9, 9, 2**17 + 3)
    for call in (rl.tanh, lambda x: x * 0.1, lambda x: x.half() * 3.3, rl.Tensor.bfloat16):
        first, *later = (call(x) for _ in range(5))
        assert all(map(first.equal, later))


def test_floats_keep_their_sign_and_errors_their_message():
    x, index = rl.ones(2**17), rl.zeros(2**17, dtype=rl.int64)
    for factor in [0.0, -0.0] * 3:
        assert str((x * factor)[0].item()) == str(factor) and x[index][0] == 1
    index[5] = 2**17
    with pytest.raises(IndexError, match="131072 is out of bounds"):
        x[index]


@pytest.mark.parametrize("dtype", [dtypes.float16, dtypes.bfloat16])
def test_halves_convert_as_numpy_does(dtype):
    halves = np.tile(np.arange(2**16, dtype=np.uint16).view(dtype._numpy), 2)
    bits = np.random.default_rng(0).integers(2**32, size=2**18, dtype=np.uint32)
    bits[::2] &= 0xFFFFF000  # many ties
    with np.errstate(all="ignore"):
        wide, narrow = halves.astype(np.float32), bits.view(np.float32).astype(dtype._numpy)
        expected = narrow.astype(np.float32)
    for _ in range(3):
        ours = rl.from_numpy(halves.view(np.int16)).view(dtype).float()
        np.testing.assert_array_equal(ours.numpy(), wide)
        ours = rl.from_numpy(bits.view(np.float32)).to(dtype).float()
        np.testing.assert_array_equal(ours.numpy(), expected)


def test_without_a_compiler_numpy_does_it_in_silence(tmp_path):
    source = """
        import warnings, rushlight as rl
        warnings.simplefilter("error")
        x = rl.zeros(2**22, requires_grad=True)
        (x.exp() + rl.rand(2**22)).sum().backward()
        print(x.grad.sum().item(), rl.nn.GRU(2, 3)(rl.ones(20, 2))[0].shape[0])
    """
    assert run(source, CC="false", RUSHLIGHT_CACHE_DIR=tmp_path) == [f"{2.0**22} 20"]
