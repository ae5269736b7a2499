"""Sparse leaves, and the sparse gradients of lookups."""

import copy
import io
import pickle
from pathlib import Path

import pytest
import torch

import rushlight as rl
from tests.compiler.deferring import assert_deferral_agrees
from tests.compiler.replaying import WARM_UP, body_runs
from tests.sparse.matrices import assert_agree, assert_same, coo, numbers


def graph_layer(lib, layout="sparse_coo"):
    layer = lib.nn.Module()
    matrix = coo(lib, numbers(lib, 6)).coalesce().to_sparse(layout=getattr(lib, layout))
    layer.weight = lib.nn.Parameter(matrix)
    layer.register_buffer("edges", coo(lib, numbers(lib, 6, seed=1)))
    return layer


def test_sparse_parameter_trains():
    def run(lib):
        layer, seen = graph_layer(lib).float(), []
        layer.weight.register_hook(lambda g: seen.append(g.clone()) or g * 2)
        optimizer = lib.optim.SGD(layer.parameters(), 0.1, momentum=0.5)
        for step in range(3):
            optimizer.zero_grad(set_to_none=step == 1)
            for _ in range(2):
                lib.sparse.mm(layer.weight, numbers(lib, 3, 2).float()).sin().sum().backward()
            optimizer.step()
        return layer.weight, layer.weight.grad, layer.weight.is_leaf, seen

    assert_agree(run)


def test_writes_through_data_and_grad_reach_the_parameter():
    weight = graph_layer(rl).weight
    start = weight.detach().to_dense()
    rl.sparse.sum(weight).backward()
    weight.grad.add_(weight.detach() * 2)
    weight.data.add_(weight.grad.clone(), alpha=-1)
    assert_same(weight.to_dense(), -start - (start != 0).double())


def test_gradient_by_and_from_a_tensor_with_repeats():
    def run(lib):
        values = numbers(lib, 6).requires_grad_()
        matrix = coo(lib, values)
        by = lib.autograd.grad(lib.sparse.mm(matrix, numbers(lib, 3, 2)).sum(), matrix)
        matrix.backward(coo(lib, numbers(lib, 6, seed=2)))
        return by, values.grad

    assert_agree(run)


def test_custom_function_takes_and_gives_sparse_tensors():
    def run(lib):
        class Triple(lib.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return x * 3

            @staticmethod
            def backward(ctx, gradient):
                return gradient * ctx.saved_tensors[0]

        values = numbers(lib, 6).requires_grad_()
        Triple.apply(coo(lib, values).coalesce()).values().sin().sum().backward()
        return values.grad

    assert_agree(run)


def test_transform_passes_a_sparse_argument_on():
    matrix, x = coo(rl, numbers(rl, 6)), numbers(rl, 3)
    hessian = rl.func.hessian(lambda x, matrix: (matrix @ x).sin().sum())
    assert_same(hessian(x, matrix), hessian(x, matrix.to_dense()))


@pytest.mark.parametrize("layout", ["sparse_coo", "sparse_csr"])
def test_copies_and_files(layout):
    ours, theirs = graph_layer(rl, layout), graph_layer(torch, layout)
    for clone in (copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
        assert isinstance(clone.weight, rl.nn.Parameter) and clone.weight.requires_grad
        assert_same(clone.state_dict(), theirs.state_dict())
        clone.edges.mul_(2)
        clone.load_state_dict(ours.state_dict())
        assert_same(clone.state_dict(), theirs.state_dict())
    for writer, layer, reader in [(torch, theirs, rl), (rl, ours, torch), (rl, ours, rl)]:
        writer.save([layer.weight, layer.edges], file := io.BytesIO())
        weight, edges = reader.load(io.BytesIO(file.getvalue()))
        assert isinstance(weight, reader.nn.Parameter) and weight.requires_grad
        assert_same([weight, edges], [theirs.weight, theirs.edges])


def test_files_saved_by_earlier_releases_load():
    folder, x = Path(__file__).parent, coo(torch, numbers(torch, 6))
    for loaded in (
        pickle.loads((folder / "saved.pickle").read_bytes()),
        rl.load(folder / "saved.pt"),
    ):
        assert_same(loaded, [x, x.to_sparse_csr(), x.to_sparse_csc()])
        assert isinstance(loaded[1], rl.nn.Parameter)


def test_file_with_an_index_out_of_bounds_is_refused():
    torch.save(
        torch.sparse_coo_tensor([[5]], [1.0], (2,), check_invariants=False), f := io.BytesIO()
    )
    with pytest.raises((RuntimeError, pickle.UnpicklingError), match="out of bounds"):
        rl.load(io.BytesIO(f.getvalue()))


ROWS = [[3, 1, 3], [0, 2, 1]]
LOOKUPS = {
    "embedding": lambda F, rows, table: F.embedding(rows, table, sparse=True),
    "padded": lambda F, rows, table: F.embedding(rows, table, padding_idx=1, sparse=True),
    "bag": lambda F, rows, table: F.embedding_bag(rows, table, sparse=True, padding_idx=2),
    "gather": lambda F, rows, table: table.gather(0, rows, sparse_grad=True),
    "tied": lambda F, rows, table: F.embedding(rows, table, sparse=True) @ table.T,
}


@pytest.mark.parametrize("lookup", LOOKUPS.values(), ids=LOOKUPS)
def test_gradient_of_a_lookup(lookup):
    def run(lib):
        table, rows = numbers(lib, 5, 3).requires_grad_(), lib.tensor(ROWS)
        loss = lambda: lookup(lib.nn.functional, rows, table).sin().sum()
        (loss() + loss()).backward()
        loss().backward()
        first = table.grad.clone()
        used = first.coalesce().indices() if first.is_sparse else None
        table.square().sum().backward()
        loss().backward()
        return first, used, table.grad

    assert_agree(run)


@pytest.mark.parametrize("lookup", LOOKUPS.values(), ids=LOOKUPS)
def test_repeated_backward_passes_under_deferral(lookup):
    def run():
        table, seen = numbers(rl, 5, 3).requires_grad_(), []
        for step in range(10):
            table.grad = table.grad if step % 3 else None
            for rows in (rl.tensor(ROWS), rl.tensor(ROWS[::-1])):
                lookup(rl.nn.functional, rows, table).sin().sum().backward()
            if step % 4 == 3:
                table.cos().sum().backward()
            seen.append((table.grad.is_sparse, table.grad.to_dense().clone()))
        return seen

    assert_deferral_agrees(run)


def test_lookup_has_higher_and_batched_derivatives():
    def run(sparse):
        table = numbers(rl, 5, 3).requires_grad_()
        rows = lambda table: rl.nn.functional.embedding(rl.tensor(ROWS), table, sparse=sparse).sin()
        (first,) = rl.autograd.grad(rows(table).sum(), table, create_graph=True)
        (second,) = rl.autograd.grad((first * first).sum(), table)
        seeds = numbers(rl, 2, 2, 3, 3)
        batched = rl.autograd.grad(rows(table), table, seeds, is_grads_batched=True)
        return second.to_dense(), batched, rl.func.jacfwd(rows)(table)

    assert_same(run(True), run(False))


def training(lib, name, sparse=True, clips=False, **options):
    table = lib.nn.Embedding.from_pretrained(numbers(lib, 6, 3), freeze=False, sparse=sparse)
    optimizer = getattr(lib.optim, name)(table.parameters(), lr=0.1, **options)

    def loss(rows):
        optimizer.zero_grad(set_to_none=not clips)
        (value := table(rows).relu().square().sum()).backward()
        if clips:
            lib.nn.utils.clip_grad_norm_(table.parameters(), 2)
            lib.nn.utils.clip_grad_value_(table.parameters(), 0.7)
        return value

    def step(rows):
        if name == "LBFGS":
            optimizer.step(lambda: loss(rows))
        else:
            loss(rows)
            optimizer.step()

    return table.weight, step


def trained(lib, name, prepare=lambda step: step, **options):
    weight, step = training(lib, name, **options)
    step = prepare(step)
    for count in range(WARM_UP + 3):
        step(lib.tensor([count % 5, 1, count % 3]))
    return weight


@pytest.mark.parametrize(
    ("name", "options"),
    [("SparseAdam", {}), ("SGD", {}), ("SGD", {"momentum": 0.5}), ("Adagrad", {"maximize": True})],
    ids=str,
)
def test_optimizers_that_pytorch_gives_sparse_gradients(name, options):
    assert_agree(lambda lib: trained(lib, name, **options))


@pytest.mark.parametrize("name", [x for x in rl.optim.__all__ if x[0].isupper()])
def test_every_optimizer_takes_clipped_sparse_gradients(name):
    if name not in ("Optimizer", "SparseAdam"):
        assert_same(*(trained(rl, name, sparse=x, clips=True) for x in (True, False)))


@pytest.mark.parametrize("name", ["SparseAdam", "SGD", "Adam"])
def test_step_with_sparse_gradients_replays_and_defers(name):
    counts = []

    def prepare(step):
        compiled = rl.compile(step, fullgraph=True)

        def run(rows):
            with body_runs(step) as runs:
                compiled(rows)
            counts.append(len(runs))

        return run

    assert_same(trained(rl, name, prepare, clips=True), trained(rl, name, clips=True))
    assert counts[-1] == 0
    assert_deferral_agrees(lambda: trained(rl, name, clips=True))


def test_backward_after_a_compiled_lookup():
    table = rl.nn.Embedding(5, 2, sparse=True)
    compiled = rl.compile(lambda rows: table(rows).sin().sum(), fullgraph=True)
    for count in range(WARM_UP + 1):
        rows = rl.tensor([count % 5, 1])
        assert_same(
            *(rl.autograd.grad(x, table.weight) for x in (compiled(rows), table(rows).sin().sum()))
        )


def test_grad_scaler_unscales_and_skips():
    def run(lib):
        table = lib.nn.Embedding.from_pretrained(numbers(lib, 3, 2), freeze=False, sparse=True)
        optimizer, scaler = lib.optim.SGD(table.parameters(), 0.1), lib.amp.GradScaler("cpu")
        for factor in (1, float("inf"), 2):
            optimizer.zero_grad()
            scaler.scale(table(lib.tensor([1, 1])).sum() * factor).backward()
            scaler.step(optimizer)
            scaler.update()
        return table.weight, scaler.get_scale()

    assert_agree(run)


def test_gradcheck_takes_sparse_inputs_and_outputs():
    matrix, dense = coo(rl, numbers(rl, 6)).requires_grad_(), numbers(rl, 4, 3).requires_grad_()
    for check in (rl.autograd.gradcheck, rl.autograd.gradgradcheck):
        assert check(lambda x, y: x.sin() * y, (matrix, dense), masked=True)
    assert not rl.autograd.gradcheck(lambda x: x * x.detach(), matrix, raise_exception=False)


def test_assert_close_compares_elements_whatever_their_order():
    matrix = coo(rl, numbers(rl, 6))
    rl.testing.assert_close(matrix, matrix.coalesce())
    rl.testing.assert_close(matrix.to_sparse_csr(), matrix.to_dense(), check_layout=False)
    for other in (matrix * 2, matrix + rl.sparse_coo_tensor([[1], [1]], [1.0], (4, 3))):
        with pytest.raises(AssertionError, match="not close"):
            rl.testing.assert_close(matrix.to_sparse_csr(), other.to_sparse_csr())
