"""Each operator against PyTorch, and then under every transform against its own plain run."""

import pytest
import torch

import rushlight as rl
from rushlight._subclasses.fake import FakeTensorMode, is_fake
from rushlight.autograd import gradcheck, gradgradcheck
from tests.compiler.deferring import assert_deferral_agrees
from tests.compiler.replaying import WARM_UP, body_runs
from tests.sparse.matrices import assert_agree, assert_same, coo, listed, numbers

# S is a 4 by 3 COO matrix, C is S coalesced, R is S as CSR, H has a dense dimension and B is a
# batch. D is dense, of 3 by 2, and E of 4 by 3.
DIFFERENTIABLE = """
    S.to_dense(); C.values(); R.values(); H.to_dense(); S.to_sparse_csc().values(); R.to_sparse()
    R.t().to_sparse_csr(); E.to_sparse(); E.to_sparse(1); E.to_sparse_csr(); E.sparse_mask(C)
    E.sparse_mask(R); B.to_dense().to_sparse_csr().to_dense(); B.to_dense().to_sparse_csc()[1]
    S @ D; R @ D; R.t() @ E; E.T @ S; E.T @ R; S @ D[:, 0]; R.mv(D[:, 0]); lib.spmm(S, D)
    lib.dsmm(S, D); lib.spmm(E, D); B.bmm(lib.stack([D, -D])); S @ S.t(); R @ R.t()
    lib.addmm(E[:, :2], S, D, beta=2, alpha=3); lib.sparse.addmm(E[:, :2], S, D)
    lib.addmv(E[:, 0], R, D[:, 0]); lib.hspmm(S, D); lib.smm(S, D); lib.nn.functional.linear(E, R)
    lib.sparse.mm(R, D, "mean"); lib.sparse.mm(R, D, "amax"); lib.sparse.mm(R, D, "amin")
    lib.sparse.sampled_addmm(R, E[:, :2], D.T, beta=0.5, alpha=2)
    S + C * 2; C - C * 3; R + R; E + S; E - S; E.clone().add_(S, alpha=2); S * S; R * R; S * E
    E[0] * S; H * H; S / 3; -S; S.sin(); R.tanh(); S.abs(); S.relu(); S ** 2; S.clone().mul_(2)
    S.sum(); S.sum(0); R.sum(1, keepdim=True); lib.sparse.sum(H, (0, 2)); lib.sparse.sum(H, (0, 1))
    S.norm(); lib.sparse.softmax(S, 1); lib.sparse.log_softmax(H, 0); lib.sparse.softmax(H, 2)
    S.t(); R.mT; H.transpose(0, 1); B.permute(2, 0, 1); S.unsqueeze(1); H.unsqueeze(3)
    S.index_select(0, lib.tensor([2, 0, 2, 1], device=S.device)); S[2]; S[2, 1]; R[0]; H[:, :, 1]
    H.index_select(2, lib.tensor([1, 1, 0], device=S.device)); S.narrow_copy(1, 1, 2)
    lib.cat([S, C], 1); lib.cat([H, H], 2); lib.stack([S, C], 1)
    lib.sparse.spdiags(E[:2], lib.tensor([-1, 1], device=S.device), (4, 3))"""
OTHERS = """
    C.indices(); S._indices(); S._values(); S._nnz(); R.crow_indices(); R.col_indices()
    R.t().ccol_indices(); R.t().row_indices(); H.dense_dim(); S.is_coalesced(); S.isnan(); S.any()
    (S.is_sparse, R.is_sparse, R.is_sparse_csr, R.t().is_sparse_csr, E.is_sparse); S.float()
    S.type(); (isinstance(S, lib.sparse.DoubleTensor), isinstance(S, lib.DoubleTensor))
    lib.zeros_like(H); S.clone().zero_()._nnz(); S.new_zeros(2, 2); (C + C).is_coalesced()
    lib.sparse_coo_tensor([[0, 3]], [1, 2]); lib.sparse_coo_tensor(size=(2, 3)).to_dense()
    lib.sparse_csr_tensor([0, 1, 1], [2], [1.5]); lib.sparse_csc_tensor([0, 1, 1], [2], [1.5])
    lib.sparse.DoubleTensor(S._indices(), S._values(), lib.Size([5, 5]))
    lib.sparse.LongTensor(2, 3); S.sum(axis=0); lib.ops.aten.mm.default(S, D)
    lib.tensor(2.0).to_sparse(); S.long() @ (D * 9).long(); (S * 1j).conj(); S.bool().to_dense()
    lib.zeros_like(S) @ D; lib.zeros_like(R).to_dense(); lib.zeros_like(S).coalesce() + S
    lib.sparse_csr_tensor(R.crow_indices().int(), R.col_indices().int(), R.values()) @ D
    repr(S); repr(H.float()); repr(R); repr(R.t().long()); repr(lib.zeros_like(S))
    repr(lib.nn.Parameter(C)); f"{C}" """


class Operands(dict):
    """Each is made only if the expression names it."""

    def __missing__(self, name):
        lib, values = self["lib"], self["values"]
        return {
            "S": lambda: coo(lib, values[:, 0]),
            "C": lambda: self["S"].coalesce(),
            "R": lambda: self["S"].to_sparse_csr(),
            "H": lambda: coo(lib, values),
            "B": lambda: lib.stack([self["S"], coo(lib, values[:, 1])]),
            "D": lambda: self["E"][:3, :2].cos(),
        }[name]()


def inputs(lib):
    return numbers(lib, 6, 2), numbers(lib, 4, 3, seed=1)


def evaluate(expression, lib, values, dense):
    return eval(expression, {}, Operands(lib=lib, values=values, E=dense))


def as_function(expression):
    return lambda values, dense: evaluate(expression, rl, values, dense).to_dense()


@pytest.mark.parametrize("expression", listed(DIFFERENTIABLE) + listed(OTHERS))
def test_result_is_pytorchs(expression):
    assert_agree(lambda lib: evaluate(expression, lib, *inputs(lib)))


@pytest.mark.parametrize("expression", listed(DIFFERENTIABLE))
def test_derivatives_of_two_orders_and_in_forward_mode(expression):
    function, points = as_function(expression), [x.requires_grad_() for x in inputs(rl)]
    assert gradcheck(function, points, fast_mode=True, check_forward_ad=True)
    assert gradgradcheck(function, points, fast_mode=True)


# These find their positions from dense values, which differ between samples.
BATCHABLE = [x for x in listed(DIFFERENTIABLE) if "E.to_sparse" not in x and "B.to_dense" not in x]


@pytest.mark.parametrize("expression", BATCHABLE)
def test_vmap_of_grad_over_values_and_dense_operands(expression):
    gradient = rl.func.grad(lambda *xs: as_function(expression)(*xs).sin().sum(), (0, 1))
    batches = [rl.stack([x, x.cos()]) for x in inputs(rl)]
    looped = [rl.stack(x) for x in zip(*map(gradient, *batches), strict=True)]
    assert_same(rl.vmap(gradient)(*batches), looped)


def test_simulated_gpu(gpus):
    for expression in listed(DIFFERENTIABLE):
        result = evaluate(expression, rl, *(x.to("cuda:1") for x in inputs(rl)))
        assert result.device == rl.device("cuda:1"), expression
        assert_same(result.cpu(), evaluate(expression, rl, *inputs(rl)))
    with pytest.raises(RuntimeError, match="device"):
        coo(rl, numbers(rl, 6)).cuda() @ numbers(rl, 3, 2)


def test_deferred():
    functions = [as_function(each) for each in listed(DIFFERENTIABLE)]
    assert_deferral_agrees(lambda: [each(*inputs(rl)) for each in functions])


@pytest.mark.parametrize("layout", [rl.sparse_coo, rl.sparse_csr], ids=str)
def test_compiled_step_takes_and_gives_sparse_tensors(layout):
    weight = numbers(rl, 3, 2).requires_grad_()

    def step(matrix):
        (gradient,) = rl.autograd.grad((matrix @ weight).sin().sum(), weight)
        return gradient, matrix.t() * weight.sum()

    compiled = rl.compile(step, fullgraph=True)
    for count in range(WARM_UP + 2):
        matrix = coo(rl, numbers(rl, 6, seed=count)).to_sparse(layout=layout)
        with body_runs(step) as runs:
            actual = compiled(matrix)
        expected = step(matrix)
        assert_same(actual, expected)
        assert_same(*(rl.autograd.grad(x[1].sum(), weight) for x in (actual, expected)))
    assert not runs
    wider = rl.cat([coo(rl, numbers(rl, 6))] * 2).to_sparse(layout=layout)
    assert_same(compiled(wider), step(wider))


def test_a_huge_shape_is_never_made_dense():
    size = 10**9
    x = rl.sparse_coo_tensor([[5, size - 1, 5], [7, 5, 7]], [1.0, 2, 3], (size, size))
    x.requires_grad_()
    y = rl.sparse.softmax(x + x.t(), 1) * x + x @ x
    rl.sparse.sum(y.sum(0)).backward()
    assert (y[size - 1, 7].item(), x.grad._nnz()) == (8, 2)


@pytest.mark.parametrize(
    "expression",
    listed("""
        S.cos(); S + 1; E / S; S == S; S.mean(); S.reshape(-1); S.tolist(); S.numpy(); S[1:]; S ** 0
        S.clamp(min=1); lib.einsum("ij->j", S); lib.linalg.inv(S); lib.where(E > 0, S, E); H @ D.T
        lib.softmax(S, 0); S.data_ptr(); lib.func.grad(lambda x: x.sum())(S)
        S.as_subclass(lib.Tensor); lib.autograd.functional.vjp(lambda x: x.sum(), C)
        lib.func.jvp(lambda x: x.to_sparse(), (E,), (E,)); E.to_sparse(layout=lib.sparse_bsr)"""),
)
def test_anything_else_is_refused(expression):
    with pytest.raises((NotImplementedError, RuntimeError), match=r"[Ss]parse"):
        evaluate(expression.replace("lambda x", "lambda x, lib=lib"), rl, *inputs(rl))


@pytest.mark.parametrize(
    "expression",
    listed("""
        lib.sparse_coo_tensor([[0, 2]], [1, 2], (2,), check_invariants=True); S.values()
        lib.sparse_coo_tensor([[0, 1]], [1.0], (2,)); lib.sparse_coo_tensor([[0]], [1.0], (2, 2))
        lib.sparse_csr_tensor([0, 2], [1, 0], [1, 2], (1, 2), check_invariants=True); S @ E
        lib.sparse_csr_tensor([0, 1], [1, 0], [1, 2], (1, 2), check_invariants=True); S @ D.float()
        S + S.t(); H.transpose(0, 2); R.coalesce(); S.clone().add_(E); E.sparse_mask(C.t())
        E.indices(); E.coalesce()"""),
)
def test_bad_input_is_an_error_as_in_pytorch(expression):
    for lib in (torch, rl):
        with pytest.raises(RuntimeError):
            evaluate(expression, lib, *inputs(lib))


def test_bounds_are_checked_by_default():
    with pytest.raises(RuntimeError, match="out of bounds for dimension 1 of size 2"):
        rl.sparse_coo_tensor([[0], [2]], [1.0], (2, 2))
    with rl.sparse.check_sparse_tensor_invariants(), pytest.raises(RuntimeError, match="order"):
        rl.sparse_coo_tensor([[1, 0]], [1.0, 2], is_coalesced=True)


def test_autocast_casts_a_sparse_operand():
    with rl.autocast("cpu"):
        product = coo(rl, numbers(rl, 6)).float() @ numbers(rl, 3, 2).bfloat16()
    assert product.dtype is rl.bfloat16


@pytest.mark.parametrize("layout", ["sparse_coo", "sparse_csr"])
def test_factories_take_a_layout(layout):
    def run(lib):
        x, wanted = numbers(lib, 2, 3), getattr(lib, layout)
        leaf = lib.zeros(2, 3, layout=wanted, requires_grad=True)
        made = lib.empty(4, 1, layout=wanted, dtype=lib.int32), lib.zeros_like(x, layout=wanted)
        return leaf, leaf.requires_grad, made, x.new_zeros(3, 3, layout=wanted), leaf._nnz()

    assert_agree(run)
    with pytest.raises(NotImplementedError, match="zeros"):
        rl.ones(2, 2, layout=getattr(rl, layout))


def test_writes_to_a_dense_tensor():
    def run(lib):
        matrix, x = coo(lib, numbers(lib, 6)), numbers(lib, 4, 3)
        x.mul_(matrix).addmm_(matrix, numbers(lib, 3, 3), alpha=2)
        return x, matrix.new_tensor([1, 2])

    assert_agree(run)


def test_fakes_of_real_tensors():
    mode, real = FakeTensorMode(), coo(rl, numbers(rl, 6)).to_sparse_csr().requires_grad_()
    matrix, x = mode.from_tensor(real), mode.from_tensor(numbers(rl, 3, 2))
    with mode:
        (product := matrix @ x).sum().backward()
    assert is_fake(product) and product.shape == (4, 2) and mode.from_tensor(real) is matrix
    assert is_fake(matrix.grad) and matrix.grad.shape == (4, 3) and real.grad is None
