"""Derivatives by the elements that a sparse tensor does not store."""

import copy

import pytest
import torch

import rushlight as rl
from rushlight.autograd import gradcheck, gradgradcheck
from tests.compiler.deferring import assert_deferral_agrees
from tests.compiler.replaying import WARM_UP, body_runs
from tests.sparse.matrices import assert_agree, assert_same, listed, numbers

PATTERN = [[1, 0, 1], [0, 0, 0], [1, 1, 0], [0, 0, 1]]

# S is differentiated. T is sparse with other positions, and E and D are dense.
IN_ANY_LAYOUT = listed("""
    S @ D; E.T @ S; S.mm(D); S @ D[:, 0]; S.mv(D[:, 0]); E[:, 0] @ S; lib.spmm(S, D)
    lib.addmm(E[:, :2], S, D, beta=2, alpha=3); lib.addmm(E[:, :2], S, D, beta=0)
    lib.nn.functional.linear(E, S); lib.nn.functional.linear(S, E, E[:, 0]); S @ lib.stack([D, -D])
    E.add(S, alpha=2); E.clone().add_(S); (S + T) @ D; (S + S) @ D; (S * E) @ D; (S * 2) @ D
    (-S) @ D; (S * E[0, 0]) @ D; S.clone().mul_(2) @ D; S.clone().neg_() @ D; S.t() @ E; S.sum()
    (S * E).sum(); (S @ T.t()).sum(); S[0, 1]; S[1].sum(); S @ D + lib.sparse.mm(S, D)""")
IN_COO = listed("""
    E - S; (S / 2) @ D; S.clone().div_(2) @ D; S.clone().add_(T) @ D; S.permute(1, 0) @ E
    S.coalesce() @ D; S.unsqueeze(0).bmm(D[None]); S.sum((0, 1)); S.sum(0).sum(); E.clone().mul_(S)
    S.index_select(0, lib.tensor([1, 1, 2])) @ D; S.narrow_copy(0, 1, 2) @ D; lib.cat([S, T]) @ D
    lib.stack([T, S]).sum(); (S @ S.t()).sum()""")
IN_CSR = listed("S + E; lib.addmv(E[:, 0], S, D[:, 0]); lib.addmm(E[:3], E.T, S)")
# In PyTorch these give a sparse leaf a sparse gradient, with more positions than it has.
OF_A_DENSE_TENSOR = listed("""
    S + T; S @ T.t(); (S * T) @ D; (S * T).sum(); S.to_sparse_csc() @ D; lib.sparse.mm(S + T, D)
    S.to_dense(masked_grad=False); T @ S.t(); S.sparse_mask(T); S @ S.t(); (S + T).coalesce()""")
MASKED = listed("""
    S.to_dense(); lib.sparse.mm(S, D); lib.sparse.addmm(E[:, :2], S, D); S * T; S * E; S.values()
    S.abs() @ D; lib.sparse.mm(S * 2, D)""")
COMMON = [(x, "sparse_coo") for x in IN_ANY_LAYOUT + IN_COO + MASKED]
COMMON += [(x, "sparse_csr") for x in IN_ANY_LAYOUT + IN_CSR + MASKED]


def with_zeros(lib, seed=0):
    return numbers(lib, 4, 3, seed=seed) * lib.tensor(PATTERN)


def loss(lib, expression, matrix, dense=None):
    dense = numbers(lib, 4, 3, seed=1) if dense is None else dense
    other = with_zeros(lib, 4).flip(0).to_sparse(layout=matrix.layout)
    names = {"lib": lib, "S": matrix, "T": other, "E": dense, "D": dense[:3, :2].cos()}
    result = eval(expression, names).to_dense()
    return (result + numbers(lib, *result.shape, seed=7)).sin().sum()


@pytest.mark.parametrize(
    ("expression", "layout"), COMMON + [(x, "sparse_coo") for x in OF_A_DENSE_TENSOR]
)
def test_gradient_of_the_dense_tensor_is_pytorchs(expression, layout):
    def run(lib):
        x = with_zeros(lib).requires_grad_()
        loss(lib, expression, x.to_sparse(layout=getattr(lib, layout))).backward()
        return x.grad

    assert_agree(run)


@pytest.mark.parametrize(("expression", "layout"), COMMON)
def test_gradient_of_a_sparse_leaf_is_pytorchs(expression, layout):
    def run(lib):
        leaf = with_zeros(lib).to_sparse(layout=getattr(lib, layout)).requires_grad_()
        (returned,) = lib.autograd.grad(loss(lib, expression, leaf), leaf)
        loss(lib, expression, leaf).backward()
        return returned, leaf.grad

    assert_agree(run)


@pytest.mark.parametrize(
    "expression", listed("S @ D; (S * E).t() @ E; (S @ S.t()) @ E; (S + T).sum(0).sum()")
)
def test_other_derivatives_are_those_of_the_dense_program(expression):
    def function(x, dense):
        return loss(rl, expression, x.to_sparse(), dense)

    points = with_zeros(rl).requires_grad_(), numbers(rl, 4, 3, seed=1).requires_grad_()
    assert gradcheck(function, points, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(function, points, fast_mode=True, check_fwd_over_rev=True)
    assert_same(
        rl.func.hessian(function, (0, 1))(*points), rl.autograd.functional.hessian(function, points)
    )
    gradient, batch = rl.func.grad(function), rl.stack([points[1], -points[1]])
    assert_same(
        rl.vmap(gradient, (None, 0))(points[0], batch),
        rl.stack([gradient(points[0], each) for each in batch]),
    )


def test_unstored_elements_add_nothing_to_a_product_with_infinity():
    def run(lib):
        return with_zeros(lib).requires_grad_().to_sparse() @ (numbers(lib, 3, 1) / 0).abs()

    assert_agree(run)


def test_source_may_be_written_after_it_was_made_sparse():
    x = with_zeros(rl).requires_grad_()
    matrix = (source := x * 1).to_sparse()
    source.zero_()
    matrix.sum().backward()
    assert_same(x.grad, rl.ones_like(x))


def test_gradient_by_and_from_a_sparse_tensor_in_the_middle():
    def run(lib):
        x = with_zeros(lib).requires_grad_()
        matrix = x.to_sparse() * 2
        matrix.retain_grad()
        loss(lib, "S @ D", matrix).backward(retain_graph=True)
        kept = matrix.grad.clone()
        by = lib.autograd.grad(loss(lib, "S @ D", matrix), matrix)
        return kept, by, lib.autograd.grad(matrix, x, numbers(lib, 4, 3).to_sparse())

    assert_agree(run)


def test_dense_and_sparse_gradients_accumulate_and_are_cleared():
    def run(lib):
        layer, seen = lib.nn.Module(), []
        layer.weight = lib.nn.Parameter(with_zeros(lib).to_sparse())
        for expression in ("S @ D", "lib.sparse.mm(S, D)", "S.sum()"):
            loss(lib, expression, layer.weight).backward()
            seen.append(layer.weight.grad.clone())
        layer.zero_grad(set_to_none=False)
        seen.append(layer.weight.grad.clone())
        layer.zero_grad()
        loss(lib, "lib.sparse.mm(S, D)", layer.weight).backward()
        return seen, layer.weight.grad

    assert_agree(run)


def test_copy_of_a_module_keeps_its_dense_gradient_in_another_dtype():
    layer = rl.nn.Module()
    layer.weight = rl.nn.Parameter(with_zeros(rl).to_sparse())
    layer = copy.deepcopy(layer)
    for convert in (layer.float, layer.double):
        layer.weight.sum().backward()
        convert()
    assert_same(layer.weight.grad, torch.full((4, 3), 2.0, dtype=torch.float64))


def trained(expression, prepare=lambda step: step):
    weight = rl.nn.Parameter(with_zeros(rl).to_sparse())
    optimizer, dense = rl.optim.SGD([weight], 0.1), numbers(rl, 3, 2)
    product = eval(expression)

    def backward():
        optimizer.zero_grad()
        product(weight, dense).sin().sum().backward()

    backward = prepare(backward)
    for _ in range(WARM_UP + 3):
        backward()
        optimizer.step()
    return weight, weight.grad


def test_sgd_keeps_the_positions_of_a_leaf_whose_gradient_is_dense():
    assert_same(trained("rl.mm")[0], trained("rl.sparse.mm")[0])


@pytest.mark.parametrize("product", ["rl.mm", "rl.sparse.mm"])
def test_training_compiles_and_defers(product):
    counts = []

    def prepare(step):
        compiled = rl.compile(step, fullgraph=True)

        def run():
            with body_runs(step) as runs:
                compiled()
            counts.append(len(runs))

        return run

    assert_same(trained(product, prepare), trained(product))
    assert counts[-1] == 0
    assert_deferral_agrees(lambda: [each.to_dense() for each in trained(product)])


def test_a_product_is_dense_only_in_its_backward_pass():
    size = 10**6
    leaf = rl.sparse_coo_tensor([[5], [7]], [2.0], (size, size), requires_grad=True)
    scaled = rl.cat([leaf * 2, leaf.t()]).double()
    assert (scaled @ rl.ones(size, dtype=rl.float64)).sum() == 6
    rl.sparse.mm(scaled, rl.ones(size, 1, dtype=rl.float64)).sum().backward()
    assert leaf.grad.values().tolist() == [3]


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("expression", ["S.to_dense()", "S @ D"])
def test_gradcheck_varies_unstored_elements_unless_masked(expression, masked):
    def run(lib):
        leaf, dense = with_zeros(lib).to_sparse().requires_grad_(), numbers(lib, 3, 2)
        function = lambda x: eval(expression, {"S": x, "D": dense})
        return lib.autograd.gradcheck(function, leaf, masked=masked, raise_exception=False)

    assert run(rl) == (masked or run(torch))
