import copy
import pickle

import pytest

import rushlight
from rushlight import nn
from rushlight.nn.utils import parametrizations, parametrize

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def mapping(library, forward, inverse=None):
    members = {"forward": staticmethod(forward)}
    if inverse is not None:
        members["right_inverse"] = staticmethod(inverse)
    return type("Mapping", (library.nn.Module,), members)()


def trained(library, layer, x):
    optimizer = library.optim.SGD(layer.parameters(), 0.1)
    for _ in range(2):
        optimizer.zero_grad()
        (layer(x).sin().sum() + layer(x).sum()).abs().backward()
        optimizer.step()
    return layer.eval()(x), copy.deepcopy(layer.state_dict())


@pytest.mark.parametrize("leave", [False, True])
def test_chain_assignment_cache_and_removal(agree, leave):
    def story(library):
        tools, layer = library.nn.utils.parametrize, library.nn.Linear(2, 2)
        weight = layer.weight
        for each in (lambda x: x * 2, lambda x: x / 2), (lambda x: x + 1, lambda x: x - 1):
            tools.register_parametrization(layer, "weight", mapping(library, *each))
        tools.register_parametrization(layer, "bias", mapping(library, library.exp))
        layer.weight = library.eye(2)
        with tools.cached():
            assert layer.weight is layer.weight
        assert layer.weight is not layer.weight
        assert tools.type_before_parametrizations(layer) is library.nn.Linear
        seen = repr(layer), trained(library, layer, library.ones(2))
        for name in ("weight", "bias"):
            assert tools.is_parametrized(layer, name)
            tools.remove_parametrizations(layer, name, leave)
        assert type(layer) is library.nn.Linear and layer.weight is weight
        return seen, layer.state_dict()

    agree(story)


def test_buffer_and_transfer(agree):
    def story(library):
        tools, (first, second) = library.nn.utils.parametrize, map(library.nn.BatchNorm1d, (2, 2))
        tools.register_parametrization(first, "running_var", mapping(library, library.exp))
        tools.transfer_parametrizations_and_params(first, second)
        return second.running_var, second.state_dict(), len([*second.parameters()])

    agree(story)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copy_is_independent(duplicate):
    first = parametrizations.weight_norm(nn.Linear(2, 2))
    second = parametrize.remove_parametrizations(duplicate(first), "weight")
    assert first.weight.equal(second.weight) and parametrize.is_parametrized(first)


NORMS = {
    "weight": lambda utils, m: utils.parametrizations.weight_norm(m),
    "weight, whole": lambda utils, m: utils.parametrizations.weight_norm(m, dim=None),
    "weight, bias": lambda utils, m: utils.parametrizations.weight_norm(m, "bias"),
    "spectral": lambda utils, m: utils.parametrizations.spectral_norm(m, n_power_iterations=2),
    "spectral, bias": lambda utils, m: utils.parametrizations.spectral_norm(m, "bias", dim=0),
    "old weight": lambda utils, m: utils.weight_norm(m, dim=1),
    "old spectral": lambda utils, m: utils.spectral_norm(m),
}


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("kind", ["Conv1d", "ConvTranspose1d"])
def test_norms_train_and_are_removed_as_in_pytorch(agree, name, kind):
    def story(library):
        utils = library.nn.utils
        layer = NORMS[name](utils, getattr(library.nn, kind)(2, 3, 2, dtype=library.float64))
        metadata = dict(layer.state_dict()._metadata)
        seen = trained(library, layer, library.randn(2, 4, dtype=library.float64))
        if name.startswith("old"):
            (utils.remove_weight_norm if "weight" in name else utils.remove_spectral_norm)(layer)
        else:
            utils.parametrize.remove_parametrizations(layer, next(iter(layer.parametrizations)))
        return seen, metadata, dict(layer.named_parameters()), dict(layer.state_dict()._metadata)

    agree(story)


def test_ensemble_of_normed_layers():
    layers, x = [parametrizations.spectral_norm(nn.Linear(2, 2)) for _ in "ab"], rushlight.ones(2)
    call = rushlight.vmap(lambda state: rushlight.func.functional_call(layers[0], state, x))
    together = call(rushlight.func.stack_module_state(layers))
    assert together.allclose(rushlight.stack([layer(x) for layer in layers]), atol=1e-6)


def test_old_weight_norm_checkpoint_loads():
    old, new = nn.utils.weight_norm(nn.Linear(2, 3)), parametrizations.weight_norm(nn.Linear(2, 3))
    new.load_state_dict(old.state_dict())
    assert new.weight.equal(old.weight)


@pytest.mark.parametrize("shape", [(3, 3), (2, 4), (4, 2)])
@pytest.mark.parametrize("kind", [None, "matrix_exp", "cayley", "householder"])
@pytest.mark.parametrize("trivialization", [False, True])
def test_orthogonal(agree, shape, kind, trivialization):
    def story(library):
        layer = library.nn.Linear(*shape, dtype=library.float64)
        library.nn.utils.parametrizations.orthogonal(
            layer, orthogonal_map=kind, use_trivialization=trivialization
        )
        return trained(library, layer, library.randn(shape[0], dtype=library.float64)), layer.weight

    agree(story)


def test_orthogonal_matrix_can_be_assigned():
    layer = parametrizations.orthogonal(nn.Linear(3, 3))
    layer.weight = rushlight.eye(3).flip(0)
    assert layer.weight.allclose(rushlight.eye(3).flip(0))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda lib, u, m: u.parametrize.register_parametrization(m, "other", lib.nn.Tanh()),
        lambda lib, u, m: u.parametrize.register_parametrization(m, "weight", lib.nn.Flatten(0)),
        lambda lib, u, m: u.parametrize.remove_parametrizations(m, "weight"),
        lambda lib, u, m: setattr(
            u.parametrize.register_parametrization(m, "bias", lib.nn.Tanh()), "bias", lib.ones(2)
        ),
        lambda lib, u, m: u.parametrize.remove_parametrizations(
            u.parametrizations.weight_norm(m), "weight", leave_parametrized=False
        ),
        lambda lib, u, m: u.parametrizations.spectral_norm(m, n_power_iterations=0),
        lambda lib, u, m: u.parametrizations.spectral_norm(m, dim=2),
        lambda lib, u, m: u.parametrizations.orthogonal(m, "bias"),
        lambda lib, u, m: u.parametrizations.orthogonal(m, orthogonal_map="other"),
        lambda lib, u, m: u.weight_norm(u.weight_norm(m)),
        lambda lib, u, m: u.spectral_norm(u.spectral_norm(m)),
        lambda lib, u, m: u.weight_norm(lib.nn.LazyLinear(2)),
        lambda lib, u, m: u.remove_weight_norm(m),
        lambda lib, u, m: u.remove_spectral_norm(m),
    ],
)
def test_misuse(both_refuse, misuse):
    both_refuse(lambda library: misuse(library, library.nn.utils, library.nn.Linear(2, 2)))
