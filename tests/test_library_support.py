"""Small features that libraries build on, each compared with PyTorch's."""

import collections
import functools
import importlib
import typing

import pytest
import torch

import rushlight


def agrees(program=None, **tolerance):
    """Make a test of a function of the library, which gives the same for both."""
    if program is None:
        return functools.partial(agrees, **tolerance)

    def test():
        ours, theirs = program(rushlight), program(torch)
        assert theirs is not None
        assert ours == (pytest.approx(theirs, nan_ok=True, **tolerance) if tolerance else theirs)

    return test


def part(lib, path):
    return importlib.import_module(f"{lib.__name__}.{path}")


def error_of(call, *args, **kwargs):
    with pytest.raises(Exception) as caught:
        call(*args, **kwargs)
    return caught.type.__name__


Pair = collections.namedtuple("Pair", "left right")


@agrees
def test_paths_in_trees(lib):
    trees = part(lib, "utils._pytree")

    class Box:
        def __init__(self, content):
            self.content = content

    trees.register_pytree_node(
        Box,
        lambda box: ([box.content], None),
        lambda children, _: Box(*children),
        flatten_with_keys_fn=lambda box: ([(trees.GetAttrKey("content"), box.content)], None),
    )
    tree = {"a": [1, Pair(2, Box(3))], "b": (4,)}
    paths, spec = trees.tree_flatten_with_path(tree)
    return (
        [(trees.keystr(path), trees.key_get(tree, path), leaf) for path, leaf in paths],
        trees.tree_map_with_path(lambda path, x, y: (len(path), x + y), [1, [2]], [3, [4]]),
        (spec.num_nodes, spec.child(1).num_leaves, trees.tree_any(lambda x: x > 3, tree)),
        trees.is_structseq_instance(lib.ones(2).sort()),
        trees.is_structseq_instance(Pair(1, 2)),
    )


@agrees
def test_a_tree_flattened_by_hand_unflattens(lib):
    trees, tree = part(lib, "utils._pytree"), Pair(1, 2)
    kind = trees._get_node_type(tree)
    children, context = trees.SUPPORTED_NODES[kind].flatten_fn(tree)
    spec = trees.TreeSpec(kind, context, [trees.treespec_leaf() for _ in children])
    return repr(trees.tree_unflatten([3, 4], spec))


@agrees
def test_operations_are_counted_by_module(lib):
    nn = lib.nn
    model = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Sequential(nn.Linear(5, 2)))
    with part(lib, "utils.flop_counter").FlopCounterMode(depth=3, display=False) as counter:
        model(lib.ones(4, 3)).sum().backward()
    return {path: sum(counts.values()) for path, counts in counter.get_flop_counts().items()}


@agrees
def test_arguments_of_to(lib):
    parse = lib._C._nn._parse_to
    calls = parse("cpu", lib.half, True), parse(lib.ones(1)), parse(dtype=lib.double), parse("meta")
    return str(calls)


@agrees(abs=1e-6)
def test_segment_reduce(lib):
    lib.manual_seed(0)
    data, results = lib.randn(2, 5, 3, requires_grad=True), []
    lengths = lib.tensor([[2, 0, 3], [1, 4, 0]])
    for reduce in ("sum", "mean", "max", "amax", "min", "amin", "prod"):
        for initial in (None, 0.5):
            rows = lib.segment_reduce(data, reduce, lengths=lengths, axis=1, initial=initial)
            inner = lib.segment_reduce(data[0], reduce, offsets=lib.tensor([1, 3, 4]))
            results += [rows, inner, *lib.autograd.grad(inner.sum(), data)]
    return lib.cat([each.flatten() for each in results]).tolist()


@agrees
def test_segments_must_cover_the_data(lib):
    return error_of(lib.segment_reduce, lib.ones(3), "sum", lengths=lib.tensor([1, 1]))


@agrees
def test_compressed_indices(lib):
    offsets = lib._convert_indices_from_coo_to_csr(lib.tensor([0, 0, 2]), 4, out_int32=True)
    pairs = lib._convert_indices_from_csr_to_coo(
        offsets, lib.tensor([1, 2, 0]).int(), transpose=True
    )
    return repr(offsets), repr(pairs)


@agrees(abs=1e-6)
def test_batch_norm_update_stats(lib):
    lib.manual_seed(0)
    running = lib.zeros(3), lib.ones(3)
    return lib.cat(
        [*lib.batch_norm_update_stats(lib.randn(4, 3, 2), *running, 0.3), *running]
    ).tolist()


@agrees
def test_swap_tensors(lib):
    first, second = lib.nn.Parameter(lib.ones(2)), lib.arange(3)
    first.sum().backward()
    first.label = "first"
    lib.utils.swap_tensors(first, second)
    (2 * second).sum().backward()
    return repr(first), repr(second), first.grad, second.grad.tolist(), vars(first), second.label


@pytest.mark.parametrize("setting", ["overwrite", "swap"])
def test_parameters_on_conversion(setting):
    def program(lib):
        switch = getattr(lib.__future__, f"set_{setting}_module_params_on_conversion")
        layer = lib.nn.Linear(1, 1, bias=False)
        weight = layer.weight
        layer(lib.ones(1)).backward()
        switch(True)
        try:
            layer.double()
            converted = layer.weight is weight, str(weight.dtype), repr(layer.weight.grad)
            layer.load_state_dict({"weight": lib.ones(1, 1)}, assign=True)
        finally:
            switch(False)
        return converted, layer.weight is weight, repr(layer.weight)

    assert program(rushlight) == program(torch)


@agrees
def test_the_text_of_values(lib):
    text = part(lib, "_tensor_str")
    with text.printoptions(precision=2):
        inside = text.PRINT_OPTS.precision, text._tensor_str(lib.eye(2) / 3, 4)
    return inside, text.PRINT_OPTS.precision, text._add_suffixes("x(1", ["a", "b"], 2, True)


@agrees
def test_checks_and_sizes(lib):
    lib._check(True)
    return (
        error_of(lib._check, False, lambda: "why"),
        error_of(lib._check_value, False),
        error_of(lib._check_tensor_all, lib.tensor([True, False])),
        repr((lib.sym_max(1, 0.5), lib.sym_min(1, 2), lib.sym_int(2.5), lib.sym_sum([1, 2]))),
    )


@agrees
def test_weak_keys_go_by_identity(lib):
    table, kept = part(lib, "utils.weak").WeakIdKeyDictionary(), lib.ones(2)
    table[kept], table[lib.ones(2)] = "kept", "gone"
    return len(table), table[kept], lib.ones(2) in table, list(table.values())


@agrees
def test_questions_about_transforms(lib):
    wrappers, seen = lib._C._functorch, []

    def look(x):
        seen.append((wrappers.is_batchedtensor(x), wrappers.is_gradtrackingtensor(x)))
        seen.append(
            (tuple(wrappers.get_unwrapped(x).shape), lib._C._are_functorch_transforms_active())
        )
        return x.sum()

    lib.vmap(look)(lib.ones(3, 2)), lib.func.grad(look)(lib.ones(2))
    return seen, lib._C._are_functorch_transforms_active()


@agrees(abs=1e-6)
def test_modules_as_functions(lib):
    functional = part(lib, "_functorch.make_functional")
    lib.manual_seed(0)
    nn, x = lib.nn, lib.randn(4, 2)
    models = [nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)).eval() for _ in range(3)]
    function, *state = functional.combine_state_for_ensemble(models)
    single, parameters = functional.make_functional(models[0][0])
    (slope, _) = lib.func.grad(lambda p: single(p, x).sum())(parameters)
    ensemble = lib.vmap(function, (0, 0, None))(*state, x)
    return [*slope.flatten().tolist(), *ensemble.flatten().tolist()]


@agrees
def test_hints_are_restored(lib):
    config = part(lib, "_dynamo.config")
    with config.patch(capture_scalar_outputs=True), lib.backends.mkldnn.flags(allow_tf32=None):
        inside = config.capture_scalar_outputs, lib.backends.mkldnn.enabled
    return inside, config.capture_scalar_outputs, lib.backends.mkldnn.enabled


@agrees
def test_portable_questions_about_devices(lib):
    return lib.is_autocast_enabled("mps"), lib.get_device_module("cpu") is lib.cpu


@agrees
def test_a_divergence_may_be_registered_for_any_class(lib):
    class Outside: ...

    lib.distributions.register_kl(Outside, Outside)(lambda p, q: 7)
    return lib.distributions.kl_divergence(Outside(), Outside())


def test_type_hints_of_a_layer_need_none_of_its_globals():
    assert typing.get_type_hints(rushlight.nn.MSELoss(), globalns={})["training"] is bool


def test_a_compiled_module_is_an_optimized_module():
    assert isinstance(rushlight.compile(rushlight.nn.ReLU()), rushlight._dynamo.OptimizedModule)


@agrees
def test_a_loader_may_be_told_to_iterate_over_its_dataset(lib):
    loader = lib.utils.data.DataLoader(dict.fromkeys([5, 6, 7]), batch_size=2)
    loader._dataset_kind = lib.utils.data._DatasetKind.Iterable
    return loader._auto_collation, [batch.tolist() for batch in loader]
