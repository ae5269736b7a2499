import itertools

import pytest

import rushlight
from rushlight.autograd import gradcheck, gradgradcheck
from rushlight.autograd.gradcheck import GradcheckError

modes = pytest.mark.parametrize("fast_mode", [False, True])


def real(lib):
    return lib.tensor([[0.3, -1.2, 0.7], [2.0, 0.1, -0.4]], dtype=lib.float64, requires_grad=True)


def complex_(lib):
    return lib.tensor([0.3 + 1j, -1.2 - 0.5j], dtype=lib.complex128, requires_grad=True)


def with_backward(lib, forward, backward, materialize=True):
    class Custom(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.set_materialize_grads(materialize)
            return forward(x)

        @staticmethod
        def backward(ctx, *gradients):
            return backward(*ctx.saved_tensors, *gradients)

    return Custom.apply


@modes
@pytest.mark.parametrize(
    "case",
    [
        lambda lib: (lib.sin, real(lib)),
        lambda lib: (lambda x: x, real(lib)),
        lambda lib: (lambda x: x.t()[1:] ** 3, real(lib).detach()[:, ::2].requires_grad_()),
        lambda lib: (lambda x, n, y: (x**n, y.exp(), x.argmax()), (real(lib), 3, real(lib) * 2)),
        lambda lib: (lambda x, unused: x.sum() ** 2, [real(lib), real(lib)]),
        lambda lib: (lambda x: x[:0] * x[:0], real(lib)),
        lambda lib: (lambda z: z * z.conj().exp(), complex_(lib)),
        lambda lib: (lib.abs, complex_(lib)),
        lambda lib: (lambda x: (x * 1j).exp(), real(lib)),
    ],
)
def test_right_derivatives_pass(lib, case, fast_mode):
    assert lib.autograd.gradcheck(*case(lib), fast_mode=fast_mode)
    assert lib.autograd.gradgradcheck(*case(lib), fast_mode=fast_mode)


@modes
@pytest.mark.parametrize(
    "case",
    [
        lambda lib: (with_backward(lib, lib.sin, lambda x, g: g * x.cos() * 1.01), real(lib)),
        lambda lib: (with_backward(lib, lib.sin, lambda x, g: None), real(lib)),
        lambda lib: (with_backward(lib, lib.sin, lambda x, g: g * float("nan")), real(lib)),
        lambda lib: (with_backward(lib, lib.sin, lambda x, g: g * x.cos()), complex_(lib)),
        lambda lib: (with_backward(lib, lib.conj, lambda x, g: g), complex_(lib)),
        lambda lib: (with_backward(lib, lib.sum, lambda x, g: lib.ones_like(x)), real(lib)),
        lambda lib: (lambda x: x.detach() * 2, real(lib)),
    ],
    ids=["slope", "none", "nan", "no conjugate", "antiholomorphic", "ignores g", "detached"],
)
def test_wrong_derivatives_fail(lib, case, fast_mode):
    assert not lib.autograd.gradcheck(*case(lib), fast_mode=fast_mode, raise_exception=False)
    with pytest.raises(RuntimeError):
        lib.autograd.gradcheck(*case(lib), fast_mode=fast_mode)


def test_tolerances_and_step_are_used(lib):
    rough = with_backward(lib, lib.sin, lambda x, g: g * x.cos() * 1.01)
    assert lib.autograd.gradcheck(rough, real(lib), rtol=0.02)
    assert lib.autograd.gradcheck(rough, real(lib), atol=0.02)
    assert not lib.autograd.gradcheck(lib.sin, real(lib), eps=0.5, raise_exception=False)


@modes
def test_backward_that_varies_needs_nondet_tol(lib, fast_mode):
    calls = itertools.count()
    noisy = with_backward(lib, lib.clone, lambda x, g: g * (1 + 1e-12 * next(calls)))
    with pytest.raises(RuntimeError, match="nondet_tol"):
        lib.autograd.gradcheck(noisy, real(lib), fast_mode=fast_mode)
    assert lib.autograd.gradcheck(noisy, real(lib), fast_mode=fast_mode, nondet_tol=1e-8)


def test_backward_that_fails_on_an_undefined_gradient_is_explained():
    careless = with_backward(rushlight, lambda x: x * 2, lambda x, g: g * 2, materialize=False)
    with pytest.raises(GradcheckError, match="check_undefined_grad"):
        gradcheck(careless, real(rushlight))


@pytest.mark.filterwarnings("ignore:Backwards compatibility")
def test_undefined_gradient_must_act_as_zeros(lib):
    backward = lambda x, g: x.detach() if g is None else g * 2
    careless = with_backward(lib, lambda x: x * 2, backward, materialize=False)
    with pytest.raises(RuntimeError, match="undefined"):
        lib.autograd.gradcheck(careless, real(lib))
    assert lib.autograd.gradcheck(careless, real(lib), check_undefined_grad=False)


def test_wrong_second_derivative_fails_only_gradgradcheck(lib):
    flat = with_backward(lib, lib.sin, lambda x, g: g * x.detach().cos())
    x = real(lib)
    assert lib.autograd.gradcheck(flat, x)
    assert not lib.autograd.gradgradcheck(flat, x, raise_exception=False)
    assert lib.autograd.gradgradcheck(flat, x, lib.zeros_like(x, requires_grad=True))


def test_generated_gradients_can_be_strided(lib):
    seen = []
    watched = with_backward(lib, lib.clone, lambda x, g: seen.append(g.is_contiguous()) or g * 1)
    assert lib.autograd.gradgradcheck(watched, real(lib), gen_non_contig_grad_outputs=True)
    assert not seen[0]


def test_function_may_reach_its_input_through_a_closure(lib):
    weight = real(lib)
    assert lib.autograd.gradcheck(lambda _: weight.tanh(), weight)


def test_check_leaves_no_trace_even_when_the_function_raises():
    x, calls = real(rushlight), itertools.count()
    before = x.tolist(), None, rushlight.manual_seed(0) and rushlight.rand(1).item()
    rushlight.manual_seed(0)
    assert gradgradcheck(rushlight.sin, x, fast_mode=True)
    with pytest.raises(ZeroDivisionError):
        gradcheck(lambda x: x * (1 / (1 - next(calls))), x)
    assert (x.tolist(), x.grad, rushlight.rand(1).item()) == before


def test_message_names_the_entry():
    def wrong(scale, x):
        return x.sum(0) + scale * x[1, 2].detach()

    message = r"output 0\[0\] by input 1\[1, 2\] is 0 by backward, but 2 .* 3 of 18 entries"
    with pytest.raises(GradcheckError, match=message):
        gradcheck(wrong, (2, real(rushlight)))


def test_unsuitable_inputs(lib):
    with pytest.raises(ValueError, match="grad"):
        lib.autograd.gradcheck(lib.sin, real(lib).detach())
    with pytest.raises(RuntimeError, match="contiguous"):
        lib.autograd.gradcheck(lib.sin, real(lib).expand(2, 2, 3))
    with pytest.warns(UserWarning, match="double precision"):
        lib.autograd.gradcheck(lib.sin, real(lib).float(), raise_exception=False)


@pytest.mark.parametrize(
    ("check", "option"),
    [
        (gradcheck, "check_forward_ad"),
        (gradcheck, "check_batched_grad"),
        (gradcheck, "check_batched_forward_grad"),
        (gradgradcheck, "check_fwd_over_rev"),
        (gradgradcheck, "check_batched_grad"),
    ],
)
def test_checks_that_do_not_exist_are_refused(check, option):
    with pytest.raises(NotImplementedError, match=option):
        check(rushlight.sin, real(rushlight), raise_exception=False, **{option: True})
