"""`opcheck` passes a sound operator, and each of its tests finds its fault, as PyTorch's do."""

import pytest

import rushlight as rl
from tests.compiler.replaying import body_runs
from tests.library.operators import accumulate, scaled, sine

FAULTS = {
    "writes": ("test_schema", lambda x: x.add_(1) + 1, lambda x: x.new_empty(x.shape)),
    "shape": ("test_faketensor", lambda x: x + 1, lambda x: x.new_empty(7)),
    "dtype": ("test_faketensor", lambda x: x + 1, lambda x: x.double()),
    "no fake": ("test_faketensor", lambda x: x + 1, None),
}


def test_sound_operators_pass(space):
    x, opcheck = rl.rand(2, 3, requires_grad=True), rl.library.opcheck
    sine(rl, space)
    assert opcheck(getattr(rl.ops, space).sine, (x, 2.0), {"phase": 1.0}) == {
        "test_schema": "SUCCESS",
        "test_autograd_registration": "SUCCESS",
        "test_faketensor": "SUCCESS",
        "test_aot_dispatch_dynamic": "SUCCESS",
    }
    opcheck(scaled(rl, space), ([x, x], x))
    opcheck(accumulate(rl, space), (total := rl.zeros(2, 3), x.detach()))
    assert not total.any()


@pytest.mark.parametrize("test, body, fake", FAULTS.values(), ids=FAULTS)
def test_a_fault_fails_its_test(lib, space, test, body, fake):
    op = lib.library.custom_op(f"{space}::f", body, mutates_args=(), schema="(Tensor x) -> Tensor")
    if fake:
        op.register_fake(fake)
    names = ["test_schema", "test_faketensor"]
    found = lib.library.opcheck(op, (lib.rand(2, 3),), test_utils=names, raise_exception=False)
    assert isinstance(found[test], Exception)
    with pytest.raises(Exception, match=f"{test} failed"):
        lib.library.opcheck(op, (lib.rand(2, 3),), test_utils=test)


def test_a_librarys_kernel_is_checked_for_aliases_strides_and_autograd(space):
    rl.library.define(name := f"{space}::f", "(Tensor x) -> Tensor")
    rl.library.impl(name, "cpu", lambda x: x.T)
    rl.library.register_fake(name, lambda x: x.new_empty(x.shape))
    found = rl.library.opcheck(name, [rl.rand(2, 2, requires_grad=True)], raise_exception=False)
    assert "alias of its argument x" in str(found["test_schema"])
    assert "no autograd formula" in str(found["test_autograd_registration"])
    assert "strides" in str(found["test_faketensor"])


def test_a_dynamic_size_may_be_anything_but_the_others_may_not(space):
    schema = "(Tensor x) -> Tensor"
    op = rl.library.custom_op(f"{space}::f", lambda x: x.nonzero(), mutates_args=(), schema=schema)
    size = lambda: rl.library.get_ctx().new_dynamic_size()
    op.register_fake(lambda x: x.new_empty(size(), x.ndim, dtype=rl.int64))
    rl.library.opcheck(op, [rl.eye(3)])
    op.register_fake(lambda x: x.new_empty(size(), 5, dtype=rl.int64))
    with pytest.raises(Exception, match="promised"):
        rl.library.opcheck(op, [rl.eye(3)])


def test_the_compiled_step_is_really_replayed(space):
    op, backward = sine(rl, space), lambda ctx, gradient: 2 * gradient
    op.register_autograd(backward)
    with body_runs(backward) as runs:
        rl.library.opcheck(op, [rl.rand(3, requires_grad=True)])
    assert 0 < len(runs) < 5  # the eager run and four compiled calls
