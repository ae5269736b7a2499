"""Dispatch modes, and what autograd makes of the things that a handler returns."""

import threading
import weakref

import pytest

import rushlight as rl
from rushlight._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from rushlight.testing import assert_close
from rushlight.utils._mode_utils import no_dispatch
from tests.compiler.replaying import replayed
from tests.subclasses.boxes import Boxed, Handled

aten = rl.ops.aten


def test_returned_argument_or_cached_tensor_gets_no_history():
    x, cached = rl.ones(2, requires_grad=True), rl.zeros(2)
    with Handled(lambda func, x: x if func is aten.sin.default else cached):
        same, other = x.sin(), x.cos()
    assert x.is_leaf and not cached.requires_grad
    assert (same.grad_fn.name(), other.grad_fn.name()) == ("SinBackward0", "CosBackward0")


def test_result_that_nobody_holds_keeps_its_identity():
    def track(func, *args):
        references.append(weakref.ref(result := func(*args)))
        return result

    x, references = rl.ones(2), []
    with Handled(track):
        y = x.sin()
    assert references[0]() is y


@pytest.mark.parametrize("repeats", [0, 1, 2])
def test_write_bumps_the_version_once(repeats):
    x = rl.zeros(2)
    with Handled(lambda func, *args: [func(*args) for _ in range(repeats)]):
        assert x.add_(1) is x
    assert (x._version, x.tolist()) == (1, [repeats] * 2)


def test_result_in_another_layout_is_laid_out_as_planned():
    x = rl.randn(2, 3, requires_grad=True)
    with Handled(lambda func, x: func(x).t().contiguous().t()):
        y = x.exp()
    y.view(-1).sum().backward()
    assert_close(x.grad, x.exp())


def test_handler_must_return_a_tensor():
    with pytest.raises(TypeError, match="returned NoneType"), Handled(lambda *_, **__: None):
        rl.ones(2)


def test_mode_that_declines_sees_what_the_subclass_does():
    def decline(func, x):
        return NotImplemented if isinstance(x, Boxed) else func(x)

    x = Boxed(rl.zeros(1))
    with Handled(decline) as mode:
        assert x.cos().inner.tolist() == [1]
    assert mode.operators == [aten.cos.default] * 2
    with pytest.raises(TypeError, match="Handled"), Handled(lambda *_: NotImplemented):
        x.inner.cos()


def test_no_dispatch_and_other_threads_pass_by_a_mode():
    x = rl.ones(2)
    with Handled() as mode:
        with no_dispatch():
            x.sin()
        thread = threading.Thread(target=x.cos)
        thread.start()
        thread.join()
        x.tan()
    assert mode.operators == [aten.tan.default]


def test_mode_sees_fake_tensors_and_whole_batches():
    with FakeTensorMode(), Handled() as mode:
        assert isinstance(rl.tensor([1.0]).sin(), FakeTensor)
    assert mode.operators == [aten.lift_fresh.default, aten.sin.default]
    x, shapes = rl.ones(5, 2), []
    with Handled(lambda func, x: shapes.append(x.shape) or func(x)):
        rl.vmap(rl.sin)(x)
    assert shapes == [(5, 2)]


def test_compiled_function_shows_a_mode_every_call():
    fast, x = replayed(lambda x: x.sin(), lambda: [rl.ones(2)]), rl.ones(2)
    with Handled() as mode:
        fast(x), fast(x)
    assert mode.operators == [aten.sin.default] * 2
