"""linear_operator's sparse code: interpolated operators, as in KISS-GP, and its utilities."""

import torch
from linear_operator import dsmm
from linear_operator.operators import (
    DenseLinearOperator,
    InterpolatedLinearOperator,
    PermutationLinearOperator,
)
from linear_operator.utils import sparse
from linear_operator.utils.interpolation import left_t_interp


def show(name, tensor):
    print(f"{name}:", *(f"{x:.8f}" for x in tensor.detach().flatten()[:8].tolist()))


torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
for batch in [(), (2,)]:
    root = torch.rand(*batch, 6, 6, requires_grad=True)
    indices = torch.randint(6, (*batch, 9, 3))
    weights = torch.rand(*batch, 9, 3, requires_grad=True)
    base = DenseLinearOperator(root @ root.mT)
    kernel = InterpolatedLinearOperator(base, indices, weights, indices, weights)
    targets = torch.rand(*batch, 9, 2)
    solved = kernel.add_jitter(0.5).solve(targets)
    (solved.square().sum() + kernel._matmul(targets).sum()).backward()
    show(f"solve {len(batch)}", solved)
    show(f"root gradient {len(batch)}", root.grad)
    show(f"weight gradient {len(batch)}", weights.grad)
    show(f"transposed interpolation {len(batch)}", left_t_interp(indices, weights, targets, 6))

    matrix = sparse.make_sparse_from_indices_and_values(indices, weights.detach(), 6)
    dense = torch.rand(2, 9, 4, requires_grad=True)
    product = dsmm(matrix, dense)
    product.sin().sum().backward()
    show(f"dsmm {len(batch)}", product)
    show(f"dsmm gradient {len(batch)}", dense.grad)

matrix = sparse.to_sparse(torch.rand(4, 4).triu())
show("slice", sparse.sparse_getitem(matrix, (slice(1, 3), 2)).to_dense())
show("repeat", sparse.sparse_repeat(matrix, 2, 1, 1).to_dense()[1])
show("eye", sparse.sparse_eye(3).to_dense())
show("permutation", PermutationLinearOperator(torch.tensor([2, 0, 1])).to_sparse().to_dense())
