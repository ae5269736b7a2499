import copy
import pickle

import pytest

import rushlight
from rushlight import nn
from rushlight.nn.parameter import is_lazy

LAYERS = [
    (lambda nn: nn.LazyLinear(3), (2, 4)),
    (lambda nn: nn.LazyLinear(3, bias=False), (4,)),
    (lambda nn: nn.LazyConv1d(4, 2, groups=2), (6, 3)),
    (lambda nn: nn.LazyConv2d(2, (1, 2), 2, 1), (1, 3, 2, 2)),
    (lambda nn: nn.LazyConv3d(2, 1, bias=False), (1, 3, 1, 2, 2)),
    (lambda nn: nn.LazyConvTranspose1d(4, 2, 2, 0, 1, 2), (1, 6, 3)),
    (lambda nn: nn.LazyConvTranspose2d(2, 2), (3, 2, 2)),
    (lambda nn: nn.LazyConvTranspose3d(2, 1), (1, 3, 1, 2, 2)),
    (lambda nn: nn.LazyBatchNorm1d(), (4, 3)),
    (lambda nn: nn.LazyBatchNorm2d(affine=False), (2, 3, 2, 2)),
    (lambda nn: nn.LazyBatchNorm3d(track_running_stats=False), (2, 3, 1, 2, 2)),
    (lambda nn: nn.LazyInstanceNorm1d(), (2, 3, 4)),
    (lambda nn: nn.LazyInstanceNorm2d(), (2, 3, 2, 2)),
    (lambda nn: nn.LazyInstanceNorm3d(), (2, 3, 1, 2, 2)),
]


@pytest.mark.parametrize(("build", "shape"), LAYERS)
def test_first_call_sets_the_sizes_and_the_class(agree, build, shape):
    def story(library):
        layer = build(library.nn).double()
        before, name = list(layer.parameters()), type(layer).__name__
        output = layer(library.randn(shape, dtype=library.float64))
        assert all(a is b for a, b in zip(before, layer.parameters(), strict=True))
        assert all(type(each) is library.nn.Parameter for each in before)
        return name, output, repr(layer), layer.state_dict(), len(layer._forward_pre_hooks)

    agree(story)


def test_state_dict_supplies_the_shapes(agree):
    def story(library):
        layer = library.nn.LazyLinear(2)
        layer.load_state_dict(library.nn.LazyLinear(2).state_dict())
        was_lazy = layer.has_uninitialized_params(), repr(layer), repr(layer.weight)
        layer.load_state_dict(library.nn.Linear(3, 2).state_dict())
        return was_lazy, layer(library.ones(3)), repr(layer)

    agree(story)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copy_is_lazy_by_itself(duplicate, gpus):
    first = nn.LazyBatchNorm1d().to("cuda:1", rushlight.float64)
    second = duplicate(first)
    second(rushlight.randn(2, 3, dtype=rushlight.float64, device="cuda:1"))
    assert (type(second), second.running_var.shape) == (nn.BatchNorm1d, (3,))
    assert not second._forward_pre_hooks and first._forward_pre_hooks
    assert is_lazy(first.weight) and isinstance(first.running_var, nn.UninitializedBuffer)


def test_own_lazy_module(agree):
    def story(library):
        class Scale(library.nn.modules.lazy.LazyModuleMixin, library.nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = library.nn.UninitializedParameter()

            def initialize_parameters(self, x):
                self.weight.materialize(x.shape)
                library.nn.init.normal_(self.weight)

            def forward(self, x):
                return x * self.weight

        layer = Scale()
        optimizer = library.optim.SGD(layer.parameters(), 1)
        layer(x=library.ones(2)).sum().backward()
        optimizer.step()
        return layer.weight

    agree(story)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda lib: lib.nn.UninitializedParameter().shape,
        lambda lib: lib.nn.UninitializedParameter() + 1,
        lambda lib: lib.nn.UninitializedParameter().numel(),
        lambda lib: lib.nn.init.zeros_(lib.nn.LazyLinear(1).weight),
        lambda lib: lib.nn.LazyConv2d(2, 1)(lib.ones(2)),
        lambda lib: lib.nn.LazyConv1d(2, 1, groups=2)(lib.ones(3, 1)),
        lambda lib: lib.nn.Linear(1, 1).load_state_dict(lib.nn.LazyLinear(1).state_dict()),
        lambda lib: lib.nn.LazyLinear(1)._replicate_for_data_parallel(),
    ],
)
def test_misuse(both_refuse, misuse):
    both_refuse(misuse)
