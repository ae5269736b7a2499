import functools
import itertools

import pytest

import rushlight
from rushlight.autograd import gradcheck, gradgradcheck
from rushlight.autograd.gradcheck import GradcheckError

modes = pytest.mark.parametrize("fast_mode", [False, True])
EVERY_CHECK = dict.fromkeys(
    ["check_forward_ad", "check_batched_grad", "check_batched_forward_grad", "check_grad_dtypes"],
    True,
)
EVERY_SECOND_CHECK = dict.fromkeys(
    ["check_fwd_over_rev", "check_batched_grad", "gen_non_contig_grad_outputs"], True
)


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
    assert gradcheck(*case(rushlight), fast_mode=fast_mode, **EVERY_CHECK)
    assert gradgradcheck(*case(rushlight), fast_mode=fast_mode, **EVERY_SECOND_CHECK)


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


def with_jvp(lib, forward, jvp, materialize=True):
    """A function that has forward mode alone."""

    class Custom(lib.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            ctx.save_for_forward(*inputs)
            ctx.set_materialize_grads(materialize)
            return forward(*inputs)

        @staticmethod
        def jvp(ctx, *tangents):
            return jvp(*ctx.saved_tensors, *tangents)

    return Custom.apply


def check_forward(lib, *case, **options):
    return lib.autograd.gradcheck(*case, check_forward_ad=True, check_backward_ad=False, **options)


@modes
@pytest.mark.parametrize("make", [real, complex_])
def test_forward_mode_is_checked_on_its_own(lib, make, fast_mode):
    right = with_jvp(lib, lib.sin, lambda x, t: t * x.cos())
    assert check_forward(lib, right, make(lib), fast_mode=fast_mode)
    wrong = with_jvp(lib, lib.sin, lambda x, t: t * x.cos() * 1.01)
    with pytest.raises(RuntimeError, match="forward mode"):
        check_forward(lib, wrong, make(lib), fast_mode=fast_mode)


@modes
@pytest.mark.parametrize(
    ("forward", "jvp"),
    [
        (lambda z: z.conj() * 2, lambda z, t: t * 2),
        (lambda z: z.sin(), lambda z, t: t * z.cos().conj()),
        (lambda z: z.abs(), lambda z, t: (t * z / z.abs()).real),
    ],
    ids=["antiholomorphic", "conjugated", "to real"],
)
def test_wrong_complex_tangent_fails(lib, forward, jvp, fast_mode):
    case = with_jvp(lib, forward, jvp), complex_(lib)
    assert not check_forward(lib, *case, fast_mode=fast_mode, raise_exception=False)


def test_missing_jvp_is_not_a_failed_check(lib):
    function = with_backward(lib, lib.sin, lambda x, g: g * x.cos())
    with pytest.raises(NotImplementedError):
        lib.autograd.gradcheck(function, real(lib), check_forward_ad=True, raise_exception=False)


@pytest.mark.parametrize(
    "jvp",
    [lambda x, y, s, t: s + t, lambda x, y, s, t: x * 0 if s is None or t is None else s + t],
    ids=["fails", "drops the other"],
)
def test_undefined_tangent_must_act_as_zeros(jvp):
    case = with_jvp(rushlight, rushlight.add, jvp, False), (real(rushlight), real(rushlight))
    with pytest.raises(GradcheckError, match=r"tangent of input 0 .*undefined"):
        check_forward(rushlight, *case)
    assert check_forward(rushlight, *case, check_undefined_grad=False)


def test_lazy_zero_tangent_must_act_as_zeros():
    writes = with_jvp(rushlight, lambda x: x * 2, lambda x, t: (t * 1).mul_(2))
    with pytest.raises(GradcheckError, match="lazy zero"):
        check_forward(rushlight, writes, real(rushlight))
    assert check_forward(rushlight, writes, real(rushlight), check_undefined_grad=False)


def test_undefined_gradients_of_all_outputs_together():
    def backward(x, g, h):
        return h * 3 if g is None else g * 2 + (0 if h is None else h * 3)

    careless = with_backward(rushlight, lambda x: (x * 2, x * 3), backward, materialize=False)
    with pytest.raises(GradcheckError, match="undefined"):
        gradcheck(careless, real(rushlight))


UNBATCHABLE = pytest.mark.parametrize(
    "rule",
    [
        lambda x, g: g * 1 if g.sum().item() else g,
        lambda x, g: x.detach().clone().copy_(g),
    ],
    ids=["reads a value", "writes a plain buffer"],
)


@UNBATCHABLE
def test_backward_that_cannot_be_batched_fails(lib, rule):
    function = with_backward(lib, lib.clone, rule)
    assert lib.autograd.gradcheck(function, real(lib))
    with pytest.raises(RuntimeError, match="check_batched_grad=False"):
        lib.autograd.gradcheck(function, real(lib), check_batched_grad=True)
    assert not gradgradcheck(
        with_backward(rushlight, rushlight.clone, lambda x, g: unbatchable_copy(rule, g)),
        real(rushlight),
        check_batched_grad=True,
        raise_exception=False,
    )


def unbatchable_copy(rule, tensor):
    return with_backward(rushlight, rushlight.clone, rule)(tensor)


@UNBATCHABLE
def test_jvp_that_cannot_be_batched_fails(rule):
    case = with_jvp(rushlight, rushlight.clone, rule), real(rushlight)
    assert check_forward(rushlight, *case)
    with pytest.raises(GradcheckError, match="check_batched_forward_grad=False"):
        check_forward(rushlight, *case, check_batched_forward_grad=True)


def test_batching_rule_that_mixes_samples_fails():
    class Mixes(rushlight.autograd.Function):
        forward = staticmethod(lambda x: x * 1)
        setup_context = staticmethod(lambda ctx, inputs, output: None)
        vmap = staticmethod(lambda info, in_dims, x: (x.flip(0), 0))

    rule = lambda x, g: Mixes.apply(g)
    case = with_backward(rushlight, rushlight.clone, rule), real(rushlight)
    with pytest.raises(GradcheckError, match="one at a time"):
        gradcheck(*case, check_batched_grad=True)
    case = with_jvp(rushlight, rushlight.clone, rule), real(rushlight)
    with pytest.raises(GradcheckError, match="one at a time"):
        check_forward(rushlight, *case, check_batched_forward_grad=True)


@modes
def test_forward_over_reverse_catches_a_lost_tangent(lib, fast_mode):
    class Sine(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return x.sin()

        @staticmethod
        def backward(ctx, g):
            return g * lib.autograd.forward_ad.unpack_dual(*ctx.saved_tensors).primal.cos()

        @staticmethod
        def jvp(ctx, t):
            return t * ctx.saved_tensors[0].cos()

    check = functools.partial(lib.autograd.gradgradcheck, fast_mode=fast_mode)
    assert check(Sine.apply, real(lib))
    assert not check(Sine.apply, real(lib), check_fwd_over_rev=True, raise_exception=False)
    alone = {"check_fwd_over_rev": True, "check_rev_over_rev": False, "check_undefined_grad": False}
    assert check(lib.sin, real(lib), **alone)
    assert not check(Sine.apply, real(lib), raise_exception=False, **alone)


def test_fast_mode_takes_few_evaluations():
    calls, x = itertools.count(), rushlight.linspace(0, 1, 500).double().requires_grad_()
    assert gradcheck(lambda x: (next(calls), x.sin())[1], x, fast_mode=True, check_forward_ad=True)
    assert next(calls) < 10


@modes
def test_one_tensor_may_be_passed_twice(fast_mode):
    x = real(rushlight)
    assert gradcheck(lambda a, b: a * b.exp(), (x, x), fast_mode=fast_mode, **EVERY_CHECK)


@modes
def test_inputs_may_lie_on_several_devices(gpus, fast_mode):
    scale = rushlight.tensor(0.5, dtype=rushlight.float64, requires_grad=True)
    inputs = scale, real(rushlight).detach().to("cuda:1").requires_grad_()
    function = lambda s, x: ((s * x).sin(), (x * x).to("cuda:0"))
    assert gradcheck(function, inputs, fast_mode=fast_mode, **EVERY_CHECK)
    assert gradgradcheck(function, inputs, fast_mode=fast_mode, **EVERY_SECOND_CHECK)
    wrong = lambda s, x: s.detach() * x
    assert not gradcheck(wrong, inputs, fast_mode=fast_mode, raise_exception=False)


@pytest.mark.parametrize(
    ("check", "options"),
    [
        ("gradcheck", {"check_backward_ad": False}),
        ("gradcheck", {"check_batched_forward_grad": True}),
        (
            "gradcheck",
            {"check_backward_ad": False, "check_forward_ad": True, "check_batched_grad": True},
        ),
        ("gradgradcheck", {"check_rev_over_rev": False}),
        ("gradgradcheck", {"check_rev_over_rev": False, "check_fwd_over_rev": True}),
    ],
)
def test_options_that_contradict_are_refused(lib, check, options):
    with pytest.raises(AssertionError):
        getattr(lib.autograd, check)(lib.sin, real(lib), raise_exception=False, **options)


@pytest.mark.parametrize("is_forward", [False, True])
@pytest.mark.parametrize("slope", [1, 1.5])
def test_fast_mode_judges_a_large_input_without_its_jacobian(is_forward, slope):
    calls = itertools.count()

    def function(x):
        assert next(calls) < 20
        return x * slope + x.detach() * (1 - slope)

    x = rushlight.ones(5000, dtype=rushlight.float64, requires_grad=True)
    options = {"check_forward_ad": is_forward, "check_backward_ad": not is_forward}
    assert gradcheck(function, x, fast_mode=True, raise_exception=False, **options) == (slope == 1)


def test_fast_mode_allows_each_entry_its_atol(lib):
    calls = itertools.count()

    def function(x):
        assert next(calls) < 20
        return x.detach().sum().expand(100) * 5e-6 + x * 0

    x = lib.ones(100, dtype=lib.float64, requires_grad=True)
    assert lib.autograd.gradcheck(function, x, fast_mode=True)
