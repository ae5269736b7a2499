import copy

import pytest

import rushlight
from rushlight import nn
from rushlight.func import functional_call, grad, stack_module_state, vmap
from rushlight.testing import assert_close


def network(lib):
    nn = lib.nn
    return nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.GELU(), nn.Linear(4, 2)).double()


def loss_of(lib, model):
    def loss(parameters, x, target):
        logits = lib.func.functional_call(model, parameters, x)
        return lib.nn.functional.cross_entropy(logits, target)

    return loss


def test_per_sample_gradients(agrees_with_pytorch):
    def story(lib):
        model, x, targets = network(lib), lib.rand(5, 1, 3).double(), lib.randint(2, (5, 1))
        parameters = {name: each.detach() for name, each in model.named_parameters()}
        return lib.vmap(lib.func.grad(loss_of(lib, model)), (None, 0, 0))(parameters, x, targets)

    agrees_with_pytorch(story)


def test_meta_learning_differentiates_through_inner_steps(agrees_with_pytorch):
    def story(lib):
        model, x, targets = network(lib), lib.rand(3, 4, 3).double(), lib.randint(2, (3, 4))
        loss = loss_of(lib, model)

        def adapted_loss(x, target):
            parameters = dict(model.named_parameters())
            for _ in range(2):
                steps = lib.func.grad(loss)(parameters, x[:2], target[:2])
                parameters = {name: parameters[name] - 0.5 * steps[name] for name in steps}
            return loss(parameters, x[2:], target[2:])

        if lib is rushlight:
            vmap(adapted_loss)(x, targets).sum().backward()
        else:  # under vmap, PyTorch's second derivative of layer_norm is wrong
            sum(map(adapted_loss, x, targets)).backward()
        return [each.grad for each in model.parameters()]

    agrees_with_pytorch(story)


def test_an_ensemble_trains_and_keeps_its_own_statistics(agrees_with_pytorch):
    def story(lib):
        layers = lambda: (lib.nn.Linear(3, 2), lib.nn.BatchNorm1d(2))
        models = [lib.nn.Sequential(*layers()).double() for _ in range(3)]
        parameters, buffers = lib.func.stack_module_state(models)
        skeleton, x = copy.deepcopy(models[0]).to("meta"), lib.rand(4, 3).double()
        outputs = lib.vmap(lambda *state: lib.func.functional_call(skeleton, state, x))(
            parameters, buffers
        )
        outputs.exp().sum().backward()
        return outputs, buffers, {name: each.grad for name, each in parameters.items()}

    agrees_with_pytorch(story)


@pytest.mark.parametrize("tie_weights", [True, False])
def test_tied_weights(agrees_with_pytorch, tie_weights):
    def story(lib):
        model, x = lib.nn.Sequential(lib.nn.Linear(2, 2), lib.nn.Linear(2, 2)), lib.rand(2)
        model[1].weight = model[0].weight
        call = lambda given: lib.func.functional_call(model, given, x, tie_weights=tie_weights)
        return lib.func.grad(lambda given: call(given).sum())(dict(model.named_parameters()))

    agrees_with_pytorch(story)


def test_batch_norm_updates_its_own_statistics_under_grad():
    norm, x = nn.BatchNorm1d(2), rushlight.tensor([[1.0, 2.0], [3.0, 6.0]])
    grad(lambda x: norm(x).exp().sum())(x)
    assert_close(norm.running_mean, rushlight.tensor([0.2, 0.4]))
    with pytest.raises(RuntimeError, match="vmap"):
        vmap(norm)(rushlight.stack([x, x]))


def test_the_module_is_restored_after_an_error():
    layer = nn.Linear(2, 2)
    model, weight = nn.Sequential(layer, layer), layer.weight
    with pytest.raises(RuntimeError):
        functional_call(model, {"0.weight": rushlight.eye(2), "0.extra": weight}, rushlight.ones(3))
    assert layer.weight is weight
    assert not hasattr(layer, "extra")


@pytest.mark.parametrize(
    ("error", "given", "options"),
    [
        (ValueError, lambda w: ({"weight": w}, {"weight": w}), {}),
        (ValueError, lambda w: iter([("weight", w)]), {}),
        (TypeError, lambda w: {"bias": 2.0}, {}),
        (TypeError, lambda w: {"in_features": w}, {}),
        (AttributeError, lambda w: {"absent.weight": w}, {}),
        (RuntimeError, lambda w: {"weight": w}, {"strict": True}),
    ],
)
def test_errors_of_functional_call(lib, error, given, options):
    with pytest.raises(error):
        lib.func.functional_call(lib.nn.Linear(2, 2), given(lib.eye(2)), lib.ones(2), **options)


@pytest.mark.parametrize(
    "other",
    [
        lambda: nn.Linear(1, 1).eval(),
        lambda: nn.Linear(1, 1).requires_grad_(False),
        lambda: nn.Linear(1, 1, bias=False),
        lambda: nn.Linear(2, 1),
        nn.ReLU,
    ],
)
def test_only_modules_that_are_alike_can_be_stacked(other):
    for models in ([nn.Linear(1, 1), other()], [other(), nn.Linear(1, 1)]):
        with pytest.raises(RuntimeError):
            stack_module_state(models)
