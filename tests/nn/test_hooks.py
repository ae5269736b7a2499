import copy
import gc
import pickle
import warnings
import weakref
from collections import OrderedDict

import pytest
import torch

import rushlight
from rushlight import nn
from rushlight.utils.hooks import RemovableHandle

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook", "ignore:Using a non-full")


def two_way(library):
    class TwoWay(library.nn.Module):
        def forward(self, x, scale, y):
            return x * y * scale, "label", x.sin(), y.detach()

    return TwoWay()


def test_full_backward_hooks_see_and_replace_gradients(agree):
    def story(library):
        module, seen = two_way(library), []
        module.register_full_backward_hook(lambda _, *gradients: seen.append(gradients))
        module.register_full_backward_hook(lambda _, g, __: (g[0] * 3, None, g[2]), prepend=True)
        module.register_full_backward_pre_hook(lambda _, g: (g[0] + 1, *g[1:]))
        x, y = (library.randn(3, requires_grad=True) for _ in range(2))
        module(x, 2, y)[0].sum().backward()
        with library.no_grad():
            module(x, 2, y)
        return seen, x.grad, y.grad

    agree(story)


def test_full_backward_hook_runs_when_only_parameters_need_gradients(agree):
    def story(library):
        layer, seen = library.nn.Linear(2, 2), []
        with layer.register_full_backward_hook(lambda _, *gradients: seen.append(gradients)):
            layer(library.ones(2)).square().sum().backward()
        layer(library.ones(2)).sum().backward()
        return seen

    agree(story)


def test_full_backward_hook_at_second_order(agree, derivatives):
    def story(library):
        layer, calls = library.nn.Tanh(), []
        layer.register_full_backward_hook(lambda _, g, __: calls.append(1) or (g[0] * 2,))
        x = library.randn(3, dtype=library.float64, requires_grad=True)
        return derivatives(library, layer(x), [x]), calls

    agree(story)


def test_full_backward_hook_under_transforms():
    layer, x = nn.Tanh(), rushlight.randn(4)
    layer.register_full_backward_hook(lambda _, g, __: (g[0] * 2,))
    slope = 1 - x.tanh() ** 2
    assert rushlight.func.vmap(rushlight.func.grad(layer))(x).allclose(2 * slope)
    assert rushlight.func.jvp(layer, (x.requires_grad_(),), (x * 0 + 1,))[1].allclose(slope)


def test_legacy_backward_hook_allows_writes_in_place(agree):
    def story(library):
        layers = library.nn
        model = layers.Sequential(layers.Linear(3, 3), layers.ReLU(inplace=True), layers.Tanh())
        seen = []
        model[0].register_backward_hook(lambda _, __, grad_output: seen.append(grad_output))
        model[1].register_backward_hook(lambda _, grad_input, __: (grad_input[0].clamp(min=0),))
        model[2].register_backward_hook(lambda _, *gradients: seen.append(gradients))
        model.register_backward_hook(lambda _, grad_input, __: (grad_input[0] * 2,))
        x = library.randn(4, 3, requires_grad=True)
        model(x).backward(library.randn(4, 3))
        return seen, x.grad

    agree(story)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda m, x: (m.register_backward_hook(print), m.register_full_backward_hook(print)),
        lambda m, x: (m.register_full_backward_hook(print), m(x).add_(1)),
        lambda m, x: (m.register_full_backward_hook(lambda *_: (x, x)), m(x).sum().backward()),
        lambda m, x: (m.register_full_backward_pre_hook(lambda *_: ()), m(x).sum().backward()),
        lambda m, x: (m.register_full_backward_hook(lambda *_: (x,)), m(x.data).sum().backward()),
        lambda m, x: (m.register_state_dict_post_hook(lambda *_: {}), m.state_dict()),
        lambda m, x: (
            m.register_load_state_dict_post_hook(lambda *_: 1),
            m.load_state_dict(m.state_dict()),
        ),
        lambda m, x: m.get_extra_state(),
        lambda m, x: m.set_extra_state(1),
        lambda m, x: m.set_submodule("", m),
        lambda m, x: m.set_submodule("weight", m),
        lambda m, x: m.set_submodule("new", m, strict=True),
    ],
)
def test_misuse(both_refuse, misuse):
    both_refuse(lambda lib: misuse(lib.nn.Linear(2, 2), lib.ones(2, requires_grad=True)))


def test_global_hooks_run_first_and_can_be_removed(agree):
    def story(library):
        every, seen = library.nn.modules.module, []
        layer, x = library.nn.Tanh(), library.ones(2, requires_grad=True)
        layer.register_forward_hook(lambda *_: seen.append("own"))
        with (
            every.register_module_forward_pre_hook(lambda _, args: args[0] * 0.5),
            every.register_module_forward_hook(lambda *a: seen.append(a[1:]), with_kwargs=True),
            every.register_module_full_backward_pre_hook(lambda _, g: (g[0] * 3,)),
            every.register_module_full_backward_hook(lambda _, *g: seen.append(g)),
        ):
            layer(x).sum().backward()
            library.nn.Sigmoid()(x)
        library.nn.Sigmoid()(x)
        return seen, x.grad

    agree(story)


def test_global_legacy_hook_excludes_full_ones():
    every, x = nn.modules.module, rushlight.zeros(1, requires_grad=True)
    with every.register_module_backward_hook(lambda _, g, __: (g[0] * 5,)):
        nn.Tanh()(x).backward()
        with pytest.raises(RuntimeError, match="full"):
            every.register_module_full_backward_hook(print)
    assert x.grad.item() == 5


def test_registration_hooks(agree):
    def story(library):
        every, seen = library.nn.modules.module, []
        with (
            every.register_module_parameter_registration_hook(lambda _, n, x: seen.append(n)),
            every.register_module_module_registration_hook(lambda _, n, x: seen.append(n)),
            every.register_module_buffer_registration_hook(lambda _, n, x: x + 1),
        ):
            model = library.nn.Sequential(library.nn.Linear(1, 1, bias=False))
            model.register_buffer("count", library.zeros(1))
            model.count = model.count * 5
        return seen, model.count

    agree(story)


def test_state_dict_hooks(agree):
    def story(library):
        model, seen = library.nn.Sequential(library.nn.Linear(1, 1)), []

        def rename(module, state, prefix, metadata):
            state[f"{prefix}w"], metadata["note"] = state.pop(f"{prefix}weight"), 1

        def restore(state, prefix, metadata, *rest):
            seen.append(dict(metadata))
            state[f"{prefix}weight"] = state.pop(f"{prefix}w") + 1

        model[0].register_state_dict_pre_hook(lambda _, *args: seen.append(args))
        model[0].register_state_dict_post_hook(rename)
        model[0]._register_load_state_dict_pre_hook(restore)
        model.load_state_dict(model.state_dict())
        model._register_state_dict_hook(lambda _, state, *rest: {"all": state})
        return seen, model.state_dict()

    agree(story)


def note_loading(module, *args):
    module.loaded = True


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_loading_hook_follows_a_copy_and_makes_no_cycle(duplicate):
    first = nn.Linear(1, 1)
    first.register_load_state_dict_pre_hook(note_loading)
    second = duplicate(first)
    second.load_state_dict(first.state_dict())
    assert (hasattr(first, "loaded"), second.loaded) == (False, True)
    gc.disable()
    try:
        reference = weakref.ref(first)
        del first
        assert reference() is None
    finally:
        gc.enable()


def test_layout_is_pytorchs_and_old_pickles_are_completed():
    layouts = [{k: type(v) for k, v in vars(m).items()} for m in (nn.Module(), torch.nn.Module())]
    assert layouts[0] == layouts[1]
    old = nn.Tanh.__new__(nn.Tanh)
    old.__setstate__({"_parameters": {}, "_buffers": {}, "_modules": {}, "training": False})
    assert (old(rushlight.zeros(())).item(), old.training, old.state_dict()) == (0, False, {})


def test_handle_removes_extra_entries():
    hooks, extra = OrderedDict(), {}
    with RemovableHandle(hooks, extra_dict=extra) as handle:
        hooks[handle.id] = extra[handle.id] = print
    assert not hooks and not extra and handle.hooks_dict_ref() is hooks
    assert isinstance(nn.Tanh().register_forward_hook(print), RemovableHandle)


def test_output_that_cannot_be_hooked_warns():
    layer = nn.Identity()
    layer.register_full_backward_hook(print)
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="dict"):
        layer({})


IMAGES = (2, 3, 4, 4)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda nn: nn.Linear(3, 5), (2, 3)),
        (lambda nn: nn.Linear(3, 5), (4, 2, 3)),
        (lambda nn: nn.Linear(3, 5), (3,)),
        (lambda nn: nn.Linear(3, 5, bias=False), (2, 3)),
        (lambda nn: nn.Conv1d(3, 5, 2), (2, 3, 4)),
        (lambda nn: nn.Conv2d(3, 5, 2), IMAGES),
        (lambda nn: nn.Conv2d(3, 5, 2, bias=False), IMAGES),
        (lambda nn: nn.ConvTranspose2d(3, 5, 2), IMAGES),
        (lambda nn: nn.BatchNorm2d(3), IMAGES),
        (lambda nn: nn.BatchNorm2d(3, affine=False), IMAGES),
        (lambda nn: nn.LayerNorm(4), IMAGES),
        (lambda nn: nn.MaxPool2d(2), IMAGES),
        (lambda nn: nn.AvgPool2d(2), IMAGES),
        (lambda nn: nn.Upsample(scale_factor=2), IMAGES),
        (lambda nn: nn.Dropout(), (2, 3)),
        (lambda nn: nn.LeakyReLU(), (2, 3)),
        (lambda nn: nn.ReLU6(inplace=True), (2, 3)),
        (lambda nn: nn.ELU(inplace=True), (2, 3)),
        (lambda nn: nn.Mish(), (2, 3)),
        (lambda nn: nn.Softplus(), (2, 3)),
        (lambda nn: nn.Sequential(nn.Conv2d(3, 3, 1), nn.Dropout().eval()), IMAGES),
        (lambda nn: nn.Sequential(nn.Dropout().eval(), nn.ELU(True), nn.Linear(3, 2)), (2, 3)),
    ],
)
def test_older_hooks_get_the_operands_of_pytorchs_last_operation(agree, layer, shape):
    def story(library):
        module, seen = layer(library.nn), []

        def hook(_, grad_input, grad_output):
            seen.append((grad_input, grad_output))
            return tuple(None if each is None else each.clamp(min=0) for each in grad_input)

        module.register_backward_hook(hook)
        x = library.randn(shape, requires_grad=True)
        output = module(x * 2)
        output.backward(library.randn(output.shape))
        return seen, output.detach(), [each.grad for each in (x, *module.parameters())]

    agree(story)
