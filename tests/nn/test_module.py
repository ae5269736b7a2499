import copy
import pickle

import pytest

import rushlight
from rushlight import nn


def model_of(library):
    """A model with a shared layer, a tied weight, empty slots and both kinds of buffer."""
    nn = library.nn
    model = nn.Module()
    model.body = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    model.again = model.body[0]
    model.head = nn.Linear(2, 2, bias=False)
    model.head.weight = model.again.weight
    model.scale = nn.Parameter(library.rand(()))
    model.register_buffer("count", library.arange(2))
    model.register_buffer("cache", library.rand(2), persistent=False)
    model.register_buffer("unset", None)
    model.add_module("absent", None)
    return model


def test_traversal(agree):
    def story(library):
        model, visited = model_of(library), []
        model.apply(lambda module: visited.append(type(module).__name__))
        options = [{}, {"prefix": "m", "remove_duplicate": False}, {"recurse": False}]
        return (
            (repr(model), visited, [name for name, _ in model.named_children()]),
            [list(model.named_parameters(**each)) for each in options],
            [list(model.named_buffers(**each)) for each in options],
            [[name for name, _ in model.named_modules(**each)] for each in options[:2]],
            (list(model.parameters()), list(model.parameters(False)), list(model.buffers())),
            (list(map(repr, model.modules())), repr(model.get_submodule("body.1"))),
            (model.get_parameter("body.0.bias"), model.get_buffer("body.1.running_var")),
            [name in dir(model) for name in ("scale", "cache", "head", "forward")],
        )

    agree(story)


def test_assignment_moves_a_name_between_kinds(agree):
    def story(library):
        model = model_of(library)
        model.plain = 3
        model.plain = library.nn.Parameter(library.rand(1))
        model.cache = library.nn.Parameter(library.rand(1))
        model.count = library.ones(3)
        model.unset = library.nn.Linear(1, 1)
        model.scale = model.head = None
        del model.again
        return model.state_dict(), model.scale, model.plain, hasattr(model, "again")

    agree(story)


def test_use_before_init_is_explained():
    class Early(nn.Module):
        def __init__(self):
            self.size = 2
            self.layer = nn.Linear(self.size, 2)

    with pytest.raises(AttributeError, match=r"super\(\).__init__"):
        Early()


def test_modes_freezing_and_zero_grad(agree):
    def story(library):
        model = model_of(library).eval()
        model.body[1].train().requires_grad_(False)
        model.body(library.rand(3, 2)).exp().sum().backward()
        model.zero_grad(set_to_none=False)
        results = [[each.training for each in model.modules()], model.again.bias.grad]
        model.zero_grad()
        return results, [(each, each.grad) for each in model.parameters()]

    agree(story)


def test_zero_grad_clears_a_gradient_that_is_a_view():
    layer, flat = nn.Linear(2, 1), rushlight.ones(3)
    layer.bias.grad = flat[2:]
    layer.zero_grad(set_to_none=False)
    assert flat.tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    "convert",
    [
        lambda model, library: model.double(),
        lambda model, library: model.half().float().cpu(),
        lambda model, library: model.bfloat16(),
        lambda model, library: model.to("cpu", library.float64, True),
        lambda model, library: model.to(library.ones(1).half()),
        lambda model, library: model.to(device="cpu", dtype=library.float64, non_blocking=True),
    ],
)
def test_conversion_keeps_parameters_and_converts_gradients(agree, convert):
    def story(library):
        model = model_of(library)
        weight = model.head.weight
        weight.sum().backward()
        kept = convert(model, library) is model and model.again.weight is weight
        weight.sum().backward()
        return kept, weight.grad, model.state_dict(), model.cache

    agree(story)


def test_forward_hooks(agree):
    def story(library):
        layer, x, order = library.nn.Linear(2, 2), library.rand(2), []
        handles = [
            layer.register_forward_pre_hook(lambda module, args: args[0] + 1),
            layer.register_forward_pre_hook(
                lambda module, args, kwargs: ((kwargs["input"] * 2,), {}),
                prepend=True,
                with_kwargs=True,
            ),
            layer.register_forward_hook(lambda module, args, output: output * args[0]),
            layer.register_forward_hook(
                lambda module, args, kwargs, output: order.append((kwargs, output)),
                prepend=True,
                with_kwargs=True,
            ),
        ]
        once = layer.register_forward_hook(lambda *_: order.append("once") or once.remove())
        results = [layer(input=x), layer(input=x)]
        for handle in handles:
            handle.remove()
        return results, order, layer(x), len(layer._forward_hooks_with_kwargs)

    agree(story)


def test_always_called_hook_runs_when_forward_raises(agree):
    def story(library):
        layer, seen = library.nn.Linear(2, 2), []
        layer.register_forward_hook(lambda module, args, output: seen.append("ordinary"))
        layer.register_forward_hook(lambda *call: seen.append(call[2]), always_call=True)
        with pytest.raises(RuntimeError):
            layer(library.ones(3))
        return seen

    agree(story)


def test_state_dict_shares_memory_and_loads_in_place(agree):
    def story(library):
        model, other = model_of(library), model_of(library)
        weight, state = model.head.weight, other.state_dict()
        state["scale"].fill_(5)
        keys = model.load_state_dict(state)
        kept = other.state_dict(prefix="m.", keep_vars=True)
        return keys, weight, model.scale, other.scale, kept, state._metadata

    agree(story)


@pytest.mark.parametrize("assign", [False, True])
def test_partial_loading(agree, assign):
    def story(library):
        model, value = model_of(library), library.rand(2).double()
        extra = dict.fromkeys(["cache", "body.0.other", "body.7.bias", "scale.part"], value)
        state = {"again.bias": value, "count": value * 9, **extra}
        keys = model.load_state_dict(state, strict=False, assign=assign)
        value.zero_()
        return keys, model.again.bias, model.count

    agree(story)


def test_loading_names_every_problem():
    state = {"weight": rushlight.ones(1, 3), "surplus": rushlight.ones(1)}
    with pytest.raises(RuntimeError, match=r"(?s)missing.*bias.*surplus.*weight: size mismatch"):
        nn.Linear(3, 2).load_state_dict(state)


def test_extra_state_and_loading_hooks(agree):
    def story(library):
        class Tagged(library.nn.Linear):
            tag = "new"

            def get_extra_state(self):
                return self.tag

            def set_extra_state(self, state):
                self.tag = state

        def rename(module, state, prefix, *rest):
            state[prefix + "weight"] = state.pop(prefix + "w")

        model = library.nn.Sequential(Tagged(1, 1))
        model[0].register_load_state_dict_pre_hook(rename)
        model.register_load_state_dict_post_hook(lambda module, keys: keys.missing_keys.clear())
        state = {"0.w": library.ones(1, 1), "0._extra_state": "loaded"}
        return model.load_state_dict(state), model.state_dict(), list(state)

    agree(story)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_ties_and_share_nothing(duplicate):
    model = model_of(rushlight)
    model.scale.requires_grad_(False)
    model.body(rushlight.rand(3, 2)).sum().backward()
    twin = duplicate(model)
    assert twin.head.weight is twin.body[0].weight and twin.again is twin.body[0]
    for mine, its in zip(model.parameters(), twin.parameters(), strict=True):
        assert (type(its), its.tolist(), its.grad) == (nn.Parameter, mine.tolist(), None)
        assert its.requires_grad == mine.requires_grad and its.data_ptr() != mine.data_ptr()
    twin.body(rushlight.rand(3, 2)).sum().backward()
    assert twin.head.weight.grad is not None
    assert [each.body[1].num_batches_tracked.item() for each in (model, twin)] == [1, 2]


def test_parameter(agree):
    def story(library):
        Parameter, data = library.nn.Parameter, library.ones(2, requires_grad=True) * 2
        parameter = Parameter(data)
        data.detach().add_(1)
        kinds = [type(each).__name__ for each in (parameter * 1, parameter[0], parameter.data)]
        frozen = Parameter(library.arange(2), requires_grad=False)
        return parameter, parameter.is_leaf, kinds, repr(parameter), repr(frozen), Parameter()

    agree(story)


@pytest.mark.parametrize(
    "call",
    [
        lambda nn, model: model(1),
        lambda nn, model: model.unknown,
        lambda nn, model: nn.Module(3),
        lambda nn, model: nn.Parameter(model.count),
        lambda nn, model: setattr(model, "scale", model.cache),
        lambda nn, model: setattr(model, "head", model.cache),
        lambda nn, model: setattr(model, "count", 3),
        lambda nn, model: model.register_parameter("new", model.cache),
        lambda nn, model: model.register_parameter("head", None),
        lambda nn, model: model.register_buffer("a.b", None),
        lambda nn, model: model.register_buffer("", None),
        lambda nn, model: model.register_buffer(3, None),
        lambda nn, model: model.add_module("new", nn.Tanh),
        lambda nn, model: model.get_submodule("body.5"),
        lambda nn, model: model.get_parameter("count"),
        lambda nn, model: model.get_buffer("scale"),
        lambda nn, model: model.train("yes"),
        lambda nn, model: model.to(model.count.dtype),
        lambda nn, model: model.load_state_dict([]),
        lambda nn, model: model.load_state_dict({}),
        lambda nn, model: model.load_state_dict({"scale": 1.0}, strict=False),
        lambda nn, model: model.load_state_dict({"scale": model.cache}, strict=False),
    ],
)
def test_bad_arguments(both_refuse, call):
    both_refuse(lambda library: call(library.nn, model_of(library)))


def test_traversal_honours_overrides(agree):
    def story(library):
        class Hiding(library.nn.Sequential):
            def named_parameters(self, *args, **kwargs):
                return (x for x in super().named_parameters(*args, **kwargs) if "bias" in x[0])

        class Opaque(library.nn.Sequential):
            def named_modules(self, memo=None, prefix="", remove_duplicate=True):
                yield prefix, self

        layer = library.nn.Linear(1, 2)
        outer = library.nn.Sequential(Opaque(layer))
        return list(Hiding(layer).parameters()), list(outer.parameters()), len([*outer.modules()])

    agree(story)


def test_buffer_is_registered_by_assignment(agree):
    def story(library):
        module = library.nn.Module()
        module.kept = library.nn.Buffer(library.ones(1))
        module.passing = library.nn.Buffer(library.ones(2), persistent=False)
        module.passing = module.passing * 2
        kinds = isinstance(module.kept, library.nn.Buffer), type(module.kept) is library.Tensor
        return dict(module.named_buffers()), module.state_dict(), kinds

    agree(story)


def test_set_submodule_share_memory_and_indent(agree):
    def story(library):
        model = model_of(library)
        model.set_submodule("body.0", library.nn.Linear(1, 3))
        model.set_submodule("body.last", library.nn.Tanh())
        shared = [each.is_shared() for each in model.share_memory().state_dict().values()]
        return repr(model), shared, library.nn.modules.module._addindent("a\nb\n\nc", 2)

    agree(story)


MEMBERS = {
    "plain": lambda lib: 2,
    "none": lambda lib: None,
    "tensor": lambda lib: lib.ones(1),
    "parameter": lambda lib: lib.nn.Parameter(lib.ones(1)),
    "buffer": lambda lib: lib.nn.Buffer(lib.ones(1)),
    "passing buffer": lambda lib: lib.nn.Buffer(lib.ones(1), persistent=False),
    "module": lambda lib: lib.nn.Linear(1, 1),
}


@pytest.mark.parametrize("old", MEMBERS)
def test_every_kind_of_member_over_every_other(agree, old):
    def outcome(library, way, new):
        module = library.nn.Module()
        module.x = MEMBERS[old](library)
        try:
            getattr(module, way)("x", MEMBERS[new](library))
        except (KeyError, TypeError) as error:
            return new, way, type(error)
        tables = vars(module), module._parameters, module._buffers, module._modules
        return new, way, ["x" in table for table in tables], list(module.state_dict())

    cases = [("__setattr__", new) for new in MEMBERS]
    cases += [("register_buffer", "tensor"), ("register_parameter", "parameter")]
    cases += [("add_module", "module")]
    agree(lambda library: [outcome(library, *each) for each in cases])
