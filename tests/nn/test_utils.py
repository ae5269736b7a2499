import math

import pytest

import rushlight
from rushlight import nn


def trained(library):
    model = library.nn.Sequential(library.nn.Linear(3, 4), library.nn.Linear(4, 2))
    model[0].bias.requires_grad_(False)
    model(library.randn(5, 3)).square().sum().backward()
    return model


def gradients(model):
    return [parameter.grad for parameter in model.parameters()]


@pytest.mark.parametrize("max_norm", [0.5, 1000])
@pytest.mark.parametrize("norm_type", [1, 2, 3.5, math.inf, "inf"])
def test_clip_grad_norm(agree, max_norm, norm_type):
    def story(library):
        model = trained(library)
        norm = library.nn.utils.clip_grad_norm_(model.parameters(), max_norm, norm_type)
        return norm, gradients(model)

    agree(story)


def test_clip_grad_value(agree):
    def story(library):
        model = trained(library)
        library.nn.utils.clip_grad_value_(model[1].weight, 0.5)
        return gradients(model)

    agree(story)


def test_nonfinite_norm_is_refused_before_any_gradient_changes():
    model = trained(rushlight)
    model[1].bias.grad[0] = math.inf
    before = model[0].weight.grad.tolist()
    with pytest.raises(RuntimeError, match="infinite"):
        nn.utils.clip_grad_norm_(model.parameters(), 1, error_if_nonfinite=True)
    assert model[0].weight.grad.tolist() == before


def test_used_up_generator_warns():
    parameters = trained(rushlight).parameters()
    nn.utils.clip_grad_norm_(parameters, 1)
    with pytest.warns(UserWarning, match="used up"):
        assert nn.utils.clip_grad_norm_(parameters, 1).item() == 0


def test_parameters_as_a_vector(agree):
    def story(library):
        model = trained(library)
        vector = library.nn.utils.parameters_to_vector(model.parameters())
        library.nn.utils.vector_to_parameters(vector.flip(0), model.parameters())
        return vector, list(model.parameters())

    agree(story)


def test_short_vector_changes_nothing():
    layer = nn.Linear(2, 2)
    before = layer.weight.tolist()
    with pytest.raises(RuntimeError, match="6 values"):
        nn.utils.vector_to_parameters(rushlight.zeros(5), layer.parameters())
    assert layer.weight.tolist() == before


def test_clipping_in_two_steps_and_by_its_old_name(agree):
    def story(library):
        utils, weight = library.nn.utils, library.ones(3)
        weight.grad = library.randn(3) * 9
        total = utils.get_total_norm([weight.grad], 1)
        utils.clip_grads_with_norm_(weight, 2, total)
        with pytest.warns(FutureWarning):
            return total, utils.clip_grad_norm([weight], 0.5), weight.grad

    agree(story)


def test_skip_init_draws_nothing(agree, both_refuse):
    def story(library):
        layer = library.nn.utils.skip_init(library.nn.Linear, 2, 3, dtype=library.float64)
        weight = layer.weight
        return library.rand(1), weight.detach().zero_(), weight.requires_grad, weight.device.type

    agree(story)
    both_refuse(lambda library: library.nn.utils.skip_init(library.nn.Tanh))


@pytest.mark.parametrize("kind", ["Linear", "Conv1d", "ConvTranspose1d"])
@pytest.mark.parametrize("bias", [False, True])
def test_fusion(agree, both_refuse, kind, bias):
    def story(library, training=False):
        fusion, norm = library.nn.utils.fusion, library.nn.BatchNorm1d(3)
        layer = getattr(library.nn, kind)(2, 3, *[2][kind == "Linear" :], bias=bias)
        x = library.randn(4, 2, *[5][kind == "Linear" :])
        library.nn.init.normal_(norm.weight)
        norm(layer(x))
        pair = layer.eval(), norm.train(training)
        if kind == "Linear":
            fused = fusion.fuse_linear_bn_eval(*pair)
        else:
            fused = library.nn.utils.fuse_conv_bn_eval(*pair, transpose=layer.transposed)
        assert fused(x).allclose(norm(layer(x)), atol=1e-5)
        return fused.weight, fused.bias

    agree(story)
    both_refuse(lambda library: story(library, training=True))
