import pytest

import rushlight

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def nan_slope(lib):
    return lib.zeros(1, requires_grad=True).sqrt() * 0


def test_nan_is_an_error_only_while_it_is_checked(lib):
    with lib.autograd.set_detect_anomaly(True):
        assert lib.is_anomaly_enabled()
        with pytest.raises(RuntimeError, match=r"SqrtBackward0.* nan"):
            nan_slope(lib).backward()
        with lib.autograd.detect_anomaly(check_nan=False):
            nan_slope(lib).backward()
        with lib.autograd.set_detect_anomaly(False):
            nan_slope(lib).backward()
    assert not lib.is_anomaly_enabled()


def test_error_names_the_forward_line():
    with rushlight.autograd.detect_anomaly(), pytest.raises(RuntimeError) as caught:
        nan_slope(rushlight).backward()
    assert "in nan_slope\n    return lib.zeros(1, requires_grad=True).sqrt() * 0" in str(
        caught.value
    )


def test_other_errors_keep_their_type_and_gain_the_forward_line():
    with rushlight.autograd.detect_anomaly():
        saved = rushlight.ones(1, requires_grad=True).exp()
        with pytest.raises(RuntimeError, match="inplace") as caught:
            saved.add_(1).backward()
    assert "requires_grad=True).exp()" in caught.value.__notes__[0]


def test_graph_from_before_the_mode_is_still_checked(lib):
    loss = nan_slope(lib)
    with lib.autograd.detect_anomaly(), pytest.raises(RuntimeError, match="nan"):
        loss.backward()


def test_custom_function_is_named(lib):
    class Poison(lib.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, g: g * float("nan"))

    with lib.autograd.detect_anomaly(), pytest.raises(RuntimeError, match="PoisonBackward"):
        Poison.apply(lib.ones(1, requires_grad=True)).backward()
