"""Libraries, dispatch keys, and the operators under `ops`."""

import copy
import gc
import pickle

import pytest

import rushlight as rl
from rushlight.testing import assert_close
from tests.library.operators import accumulate, sine


def test_an_operator_is_reached_through_ops(lib, space):
    assert not hasattr(getattr(lib.ops, space), "sine")
    op, x = sine(lib, space), lib.rand(3)
    packet = getattr(lib.ops, space).sine
    for each in op, packet, packet.default:
        lib.testing.assert_close(each(x, scale=2), 2 * x.sin())
    assert (packet.overloads(), packet.default.name()) == (["default"], f"{space}::sine")
    assert copy.deepcopy(packet.default) is packet.default


def test_an_operator_is_pickled_by_name(space):
    op, overload = sine(rl, space), getattr(rl.ops, space).sine.default
    assert pickle.loads(pickle.dumps([op, overload])) == [overload] * 2


def test_a_compiled_library_cannot_be_loaded(lib, tmp_path):
    with pytest.raises(OSError):
        lib.ops.load_library(str(tmp_path / "_C.so"))


def test_a_call_goes_to_the_overload_that_it_fits(lib, space):
    library = lib.library.Library(space, "DEF")
    library.define("add.Tensor(Tensor x, Tensor y) -> Tensor")
    library.define("add.text(Tensor x, str y) -> (Tensor, int)")
    library.impl("add.Tensor", lambda x, y: x + y, "CPU")
    lib.library.impl(library, "add.text", "CPU")(lambda x, y: (x + len(y), len(y)))
    add, x = getattr(lib.ops, space).add, lib.ones(1)
    assert (add(x, x).item(), add(x, "abc")[1], add.text(x, "abc")[0].item()) == (2, 3, 4)
    with pytest.raises(RuntimeError):
        add(x, [])


def test_registrations_end_with_their_library(lib, space):
    library = lib.library.Library(space, "DEF")
    library.define("f() -> int")
    library.impl("f", lambda: 1, "CompositeExplicitAutograd")
    with pytest.raises(RuntimeError):
        lib.library.Library(space, "DEF")
    with pytest.raises(RuntimeError):
        library.define("f() -> int")
    assert getattr(lib.ops, space).f() == 1
    del library
    gc.collect()
    assert not hasattr(getattr(lib.ops, space), "f")
    lib.library.Library(space, "DEF").define("f() -> int")


def test_a_custom_op_can_be_defined_anew(lib, space):
    sine(lib, space)
    lib.library.register_vmap(f"{space}::sine", lambda info, dims, x: (x, 0))

    @lib.library.custom_op(f"{space}::sine", mutates_args=())
    def op(x: lib.Tensor) -> lib.Tensor:
        return x + 1

    assert lib.vmap(getattr(lib.ops, space).sine)(lib.zeros(2)).tolist() == [1, 1]


def test_each_device_has_its_kernel(space, gpus):
    @rl.library.custom_op(f"{space}::where", mutates_args=(), device_types="cpu")
    def op(x: rl.Tensor) -> rl.Tensor:
        return x + 1

    x = rl.zeros((), device="cuda:1")
    with pytest.raises(NotImplementedError, match="no kernel for CUDA"):
        op(x)
    op.register_kernel(None, lambda x: x + 2)
    op.register_kernel(["cuda", "xpu"])(lambda x: x + 3)
    assert (op(x.cpu()).item(), op(x).item(), op(x).device) == (1, 3, x.device)
    with op.set_kernel_enabled("cuda", False):
        assert op(x).item() == 2


def test_an_operator_without_tensors_goes_by_its_device(space, gpus):
    rl.library.define(name := f"{space}::make", "(Device device) -> Tensor")
    rl.library.impl(name, "cpu", lambda device: rl.zeros(()))
    rl.library.impl(name, "cuda")(lambda device: rl.ones((), device=device))
    assert [getattr(rl.ops, space).make(each).item() for each in ("cpu", "cuda")] == [0, 1]


def test_a_composite_needs_no_rules(agrees_with_pytorch, space):
    def story(lib):
        library = lib.library.Library(space, "DEF")
        lib.library.define(library, "cube(Tensor x) -> Tensor")(lambda x: x**3)
        cube, x = getattr(lib.ops, space).cube, lib.rand(3)
        return lib.vmap(lib.func.grad(cube))(x), list(cube(x.to("meta")).shape)

    agrees_with_pytorch(story)


def test_a_kernel_under_the_autograd_key(lib, space):
    library = lib.library.Library(space, "DEF")
    library.define("twice(Tensor x) -> Tensor")
    twice = getattr(lib.ops, space).twice

    class Twice(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            with lib._C._AutoDispatchBelowAutograd():
                return twice(x)

        @staticmethod
        def backward(ctx, gradient):
            return 5 * gradient

    library.impl("twice", lambda x: lib.from_numpy(2 * x.numpy()), "CPU")
    library.impl("twice", Twice.apply, "Autograd")
    y = twice(x := lib.ones(1, requires_grad=True))
    assert (y.item(), lib.autograd.grad(y, x)[0].item()) == (2, 5)


@pytest.mark.filterwarnings("ignore:.*an autograd kernel was not registered")
def test_without_a_formula_autograd_follows_a_librarys_kernel(lib, space):
    lib.library.define(name := f"{space}::cube", "(Tensor x) -> Tensor")
    lib.library.impl(name, "cpu", lambda x: x**3)
    x = lib.tensor(2.0, requires_grad=True)
    assert lib.autograd.grad(getattr(lib.ops, space).cube(x), x)[0] == 12


def test_a_kernel_that_autograd_cannot_follow_is_reported(space):
    rl.library.define(name := f"{space}::cube", "(Tensor x) -> Tensor")
    rl.library.impl(name, "cpu", lambda x: x.detach() ** 3)
    with pytest.warns(UserWarning, match="no gradient flows"):
        getattr(rl.ops, space).cube(rl.ones(1, requires_grad=True))


def test_a_result_may_be_the_argument_that_was_written(lib, space):
    lib.library.define(name := f"{space}::double_", "(Tensor(a!) x) -> Tensor(a!)")
    lib.library.impl(name, "cpu", lambda x: x.mul_(2))
    assert getattr(lib.ops, space).double_(x := lib.ones(1)) is x
    assert x.item() == 2


def test_a_write_through_numpy_counts(lib, space):
    total, w = lib.ones(2), lib.ones(2, requires_grad=True)
    loss = (w * total).sum()
    accumulate(lib, space)(total, lib.ones(2), 2)
    assert total.tolist() == [3, 3]
    with pytest.raises(RuntimeError):
        loss.backward()


@pytest.mark.parametrize(
    "body", [lambda x: (x, x + 1), lambda x: (x[0], x + 1), lambda x: (+(x + 1),) * 2]
)
def test_a_custom_op_returns_no_alias(lib, space, body):
    schema = "(Tensor x) -> (Tensor, Tensor)"
    op = lib.library.custom_op(f"{space}::f", body, mutates_args=(), schema=schema)
    with pytest.raises(RuntimeError, match="alias"):
        op(lib.ones(2))


def test_autocast_casts_only_what_was_registered(lib, space):
    @lib.library.custom_op(f"{space}::linear", mutates_args=())
    def op(xs: list[lib.Tensor]) -> lib.Tensor:
        return xs[0] + lib.is_autocast_enabled("cpu")

    with lib.autocast("cpu"):
        before = op([lib.zeros(())])
        op.register_autocast("cpu", lib.float16)
        after = op([lib.zeros(())])
    assert (before.dtype, before.item(), after.dtype, after.item()) == (
        lib.float32,
        1,
        lib.float16,
        0,
    )
    assert op([lib.zeros(())]).dtype == lib.float32


def test_a_fake_kernel_may_come_before_the_definition(space):
    rl.library.register_fake(name := f"{space}::f", lambda x: x.new_empty(7))
    assert not hasattr(getattr(rl.ops, space), "f")
    rl.library.define(name, "(Tensor x) -> Tensor")
    assert getattr(rl.ops, space).f(rl.ones(1, device="meta")).shape == (7,)


def test_what_cannot_be_registered_says_so(space):
    library = rl.library.Library("aten", "IMPL")
    with pytest.raises(NotImplementedError, match="built in"):
        library.impl("sin", rl.cos, "CPU")
    with pytest.warns(UserWarning, match="keeps its own kernel"):
        library.impl("mm", rl.mm, "SparseCsrCPU")
    library.impl("sin", rl.cos, "XLA")
    assert_close(rl.ops.aten.sin(rl.zeros(1)), rl.zeros(1))
    with pytest.raises(NotImplementedError, match="no dispatch key 'Functionalize'"):
        rl.library.impl(f"{space}::f", "Functionalize", rl.sin)
    with pytest.raises(RuntimeError, match="has not been defined"):
        rl.library.register_autograd(f"{space}::f", rl.sin)
    with pytest.raises(RuntimeError, match="cannot have an autograd formula"):
        accumulate(rl, space).register_autograd(rl.sin)
    with pytest.raises(ValueError, match="namespace::name"):
        rl.library.custom_op("f", mutates_args=())
    with pytest.raises(ValueError, match="the schema writes to"):
        rl.library.custom_op(f"{space}::f", rl.sin, mutates_args=["x"], schema="(Tensor x) -> ()")
