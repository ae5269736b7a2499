"""Normalisation layers, and what subclasses of the spatial layers reach into, against PyTorch."""

import collections

import pytest

import rushlight

LAYERS = {
    "groups": (lambda nn: nn.GroupNorm(2, 4), (2, 4, 3)),
    "groups without bias": (lambda nn: nn.modules.GroupNorm(1, 3, 0.1, bias=False), (2, 3)),
    "root mean square": (lambda nn: nn.RMSNorm(3), (2, 3)),
    "layer": (lambda nn: nn.modules.normalization.LayerNorm([2, 3]), (2, 2, 3)),
    "instance": (lambda nn: nn.InstanceNorm1d(2), (2, 4)),
    "tracked instance": (lambda nn: nn.InstanceNorm2d(2, 1e-3, 0.3, True, True), (3, 2, 2, 2)),
    "instance of volumes": (lambda nn: nn.InstanceNorm3d(1, 1e-3, None, True, True), (1, 2, 1, 2)),
    "synchronised": (lambda nn: nn.modules.batchnorm.SyncBatchNorm(2, momentum=None), (3, 2, 2)),
    "local response": (lambda nn: nn.LocalResponseNorm(2, 0.5, k=2), (2, 4, 2)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer_in_training_and_evaluation(agree, derivatives, name):
    make, shape = LAYERS[name]

    def story(library):
        layer = make(library.nn).double()
        results = [repr(layer), {key: value.clone() for key, value in layer.state_dict().items()}]
        for parameter in layer.parameters():
            library.nn.init.normal_(parameter)
        for is_training in (True, True, False):
            x = library.randn(shape, dtype=library.float64, requires_grad=True)
            output = layer.train(is_training)(x).sin()
            results += derivatives(library, output, [x, *layer.parameters()])
        return results, dict(layer.state_dict())

    agree(story)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5])
def test_cross_map_response(agree, size):
    def story(library):
        layer = library.nn.CrossMapLRN2d(size, 0.5)
        return repr(layer), layer(library.rand(2, 6, 2, 2))

    agree(story)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision(agree, dtype):
    def story(library):
        nn, half = library.nn, getattr(library, dtype)
        layers = nn.BatchNorm1d(2), nn.GroupNorm(1, 2), nn.RMSNorm(4), nn.InstanceNorm1d(2)
        x = (library.rand(3, 2, 4) * 600).to(half)
        return [layer.to(half)(x).detach().float().round() for layer in layers]

    agree(story)


def test_outputs_can_be_viewed_as_pytorchs_can(agree):
    def story(library):
        nn, line = library.nn, library.rand(2, 3, 4).transpose(1, 2)
        layers = nn.LayerNorm(3), nn.BatchNorm1d(4), nn.GroupNorm(2, 4), nn.InstanceNorm1d(4)
        image = library.rand(2, 3, 4, 5).permute(0, 3, 1, 2)
        return [layer(line).stride() for layer in layers], nn.BatchNorm2d(5)(image).stride()

    agree(story)


def test_conversion_to_synchronised_keeps_the_tensors():
    nn = rushlight.nn
    model = nn.Sequential(nn.Linear(2, 2), nn.Sequential(nn.BatchNorm1d(2).eval()))
    before = model.state_dict(keep_vars=True)
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(model)
    assert (type(converted[1][0]), converted[1][0].training) == (nn.SyncBatchNorm, False)
    after = converted.state_dict(keep_vars=True)
    assert list(after) == list(before)
    assert all(after[key] is before[key] for key in before)


def test_private_base_classes(agree):
    def story(library):
        nn = library.nn
        bases = [
            nn.modules.conv._ConvNd,
            nn.modules.batchnorm._BatchNorm,
            nn.modules.batchnorm._NormBase,
            nn.modules.instancenorm._InstanceNorm,
            nn.modules.padding._ConstantPadNd,
            nn.modules.pooling._MaxPoolNd,
            nn.modules.pooling._AvgPoolNd,
            nn.modules.pooling._AdaptiveAvgPoolNd,
            nn.modules.pooling._AdaptiveMaxPoolNd,
            nn.ConstantPad2d,
        ]
        layers = [
            nn.ConvTranspose1d(1, 1, 1),
            nn.modules.batchnorm.BatchNorm2d(1),
            nn.InstanceNorm1d(1),
            nn.ZeroPad2d(1),
            nn.MaxPool1d(1),
            nn.modules.AvgPool2d(1),
            nn.AdaptiveAvgPool1d(1),
            nn.AdaptiveMaxPool3d(1),
        ]
        return [[isinstance(layer, base) for base in bases] for layer in layers]

    agree(story)


def test_subclass_of_the_convolutions_base(agree):
    def story(library):
        utils = library.nn.modules.utils
        sizes = map(utils._pair, (3, (2, 1), [1, 2], 1))
        layer = library.nn.modules.conv._ConvNd(2, 4, *sizes, False, (0, 0), 2, True, "reflect")
        tuples = utils._single(1), utils._triple(2), utils._ntuple(5)(3), utils._quadruple("ab")
        return repr(layer), dict(layer.state_dict()), layer._reversed_padding_repeated_twice, tuples

    agree(story)


def test_prefix_is_consumed(agree):
    def story(library):
        state = collections.OrderedDict([("module.a.weight", 1), ("other", 2), ("module.b", 3)])
        state._metadata = {"": 0, "module": 1, "module.a": 2, "modules": 3}
        library.nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
        return state, state._metadata

    agree(story)


def test_functions_of_ones_own_can_be_overridden():
    F = rushlight.nn.functional

    class Handler:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func

    def layer(x):
        return F.handle_torch_function(layer, (x,), x) if F.has_torch_function((x,)) else None

    assert (layer(Handler()), layer(rushlight.ones(1))) == (layer, None)


@pytest.mark.parametrize(
    "call",
    [
        lambda nn, x: nn.GroupNorm(2, 3),
        lambda nn, x: nn.GroupNorm(2, 4)(x),
        lambda nn, x: nn.functional.group_norm(x, 3),
        lambda nn, x: nn.RMSNorm(3)(x),
        lambda nn, x: nn.InstanceNorm3d(2)(x),
        lambda nn, x: nn.InstanceNorm1d(3, affine=True)(x),
        lambda nn, x: nn.InstanceNorm1d(2)(x[..., :1]),
        lambda nn, x: nn.functional.instance_norm(x, use_input_stats=False),
        lambda nn, x: nn.SyncBatchNorm(2)(x[0, 0]),
        lambda nn, x: nn.LocalResponseNorm(2)(x[0]),
    ],
)
def test_bad_arguments(both_refuse, call):
    both_refuse(lambda library: call(library.nn, library.ones(1, 2, 4)))
