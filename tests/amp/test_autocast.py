"""Autocast and the gradient scaler, against PyTorch's on the CPU."""

import pytest

import rushlight as rl
from tests.ops.oracle import LIBRARIES, assert_same

pytestmark = pytest.mark.filterwarnings("ignore")


def train(library):
    library.manual_seed(0)
    nn = library.nn
    net = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.Tanh(), nn.Linear(8, 1))
    optimizer = library.optim.SGD(net.parameters(), lr=0.01)
    scaler = library.amp.GradScaler("cpu", init_scale=1024.0, growth_interval=2)
    scales = []
    for step in range(6):
        optimizer.zero_grad()
        with library.cpu.amp.autocast():
            output = net(library.randn(16, 4))
            loss = nn.functional.mse_loss(output, library.ones(16, 1))
        scaler.scale(loss * (float("inf") if step == 3 else 1)).backward()
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
    return [str(output.dtype), str(loss.dtype), scales, scaler.state_dict()], net[0].weight


def test_a_scaled_loop_skips_an_overflow_as_pytorch_does():
    (expected, theirs), (actual, ours) = map(train, LIBRARIES)
    assert actual == expected
    assert_same(ours, theirs, tolerance=1e-3)


def test_blocks_nest_and_each_device_has_its_own(gpus):
    x = rl.ones(2, 2)
    with rl.cuda.amp.autocast():
        assert ((x @ x).dtype, (x.cuda() @ x.cuda()).dtype) == (rl.float32, rl.float16)
        assert x.cuda().half().softmax(0).dtype is rl.float32
        with rl.amp.autocast("cuda", enabled=False):
            assert not rl.is_autocast_enabled() and (x.cuda() @ x.cuda()).dtype is rl.float32
        assert rl.is_autocast_enabled() and not rl.is_autocast_cpu_enabled()
    rl.clear_autocast_cache()
    assert rl.get_autocast_gpu_dtype() is rl.get_autocast_dtype("cuda") is rl.float16
    assert rl.get_autocast_cpu_dtype() is rl.bfloat16
    assert rl.cuda.amp.GradScaler().is_enabled()


def test_without_a_gpu_both_are_off_with_a_warning():
    with pytest.warns(UserWarning, match="no GPU"):
        assert rl.cuda.amp.GradScaler().get_scale() == 1
    with pytest.warns(UserWarning, match="no GPU"), rl.autocast("cuda"):
        assert not rl.is_autocast_enabled()


@pytest.mark.parametrize(("cast", "expected"), [(None, rl.float16), (rl.float32, rl.float32)])
def test_a_custom_function_runs_both_passes_alike(gpus, cast, expected):
    seen = []

    class Gram(rl.autograd.Function):
        @staticmethod
        @rl.cuda.amp.custom_fwd(cast_inputs=cast)
        def forward(ctx, x):
            return x @ x

        @staticmethod
        @rl.cuda.amp.custom_bwd
        def backward(ctx, gradient):
            seen.append((gradient.float() @ gradient.float()).dtype)
            return gradient

    with rl.autocast("cuda"):
        y = Gram.apply(rl.ones(2, 2, device="cuda", requires_grad=True))
    y.sum().backward()
    assert [y.dtype, *seen] == [expected] * 2


def test_compiled_functions_follow_autocast_inside_and_around_them():
    def product(x):
        return x @ x

    around, inside = rl.compile(product), rl.compile(rl.autocast("cpu")(product))
    for _ in range(5):
        assert (around(rl.ones(2, 2)).dtype, inside(rl.ones(2, 2)).dtype) == (
            rl.float32,
            rl.bfloat16,
        )
        with rl.autocast("cpu"):
            assert around(rl.ones(2, 2)).dtype is rl.bfloat16


def dtypes_seen_in_backward(library, forward_casts, backward_casts):
    seen, ones = [], library.ones(2, 2)

    def note(*unused):
        seen.append(str((ones @ ones).dtype))

    class Noting(library.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, gradient: note() or gradient)

    x = library.ones(2, requires_grad=True)
    x.register_hook(note)
    x.register_post_accumulate_grad_hook(note)
    with library.autocast("cpu", enabled=forward_casts):
        loss = Noting.apply(x).sum()
    with library.autocast("cpu", enabled=backward_casts):
        library.autograd.grad(loss, x, retain_graph=True)
        loss.backward()
    return seen


@pytest.mark.parametrize("forward_casts", [False, True])
@pytest.mark.parametrize("backward_casts", [False, True])
def test_hooks_and_custom_backwards_run_under_the_callers_autocast(forward_casts, backward_casts):
    expected, actual = (
        dtypes_seen_in_backward(each, forward_casts, backward_casts) for each in LIBRARIES
    )
    assert actual == expected and len(actual) == 5


def products_among_handlers(library):
    seen, ones = [], library.ones(2, 2)

    class Plain(library.Tensor):
        pass

    class Noting(library.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(args[0].dtype)
            return func(*args, **(kwargs or {}))

    results = [library.autocast("cpu")(library.mm)(ones, ones)]
    with Noting(), library.autocast("cpu"):
        results.append(ones @ ones)
    with library.autocast("cpu"):
        results += [ones.as_subclass(Plain) @ ones, library.ops.aten.mm.default(ones, ones)]
        for block in (library._C.DisableTorchFunction, library.overrides.BaseTorchFunctionMode):
            with block():
                results.append(ones @ ones)
    return [str(each) for each in (*seen, *(result.dtype for result in results))]


def test_casts_come_after_every_torch_function():
    expected, actual = map(products_among_handlers, LIBRARIES)
    assert actual == expected
