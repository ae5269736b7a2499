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
