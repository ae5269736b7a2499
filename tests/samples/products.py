"""Products of vectors, matrices and tensors."""

from tests.samples.table import T, add, case

add(
    "matmul linalg.matmul Tensor.__matmul__",
    case(T(2, 3), T(3, 4)),
    case(T(3), T(3)),
    case(T(2, 3), T(3)),
    case(T(3), T(3, 2)),
    case(T(3), T(2, 3, 4)),
    case(T(2, 1), T(1, 3)),
    case(T(2, 0), T(0, 3)),
    case(T(0, 2, 3), T(3, 2)),
    case(T(2, 4, 3), T(3, 2)),
    case(T(2, 1, 2, 3), T(3, 3, 2)),
)
add("Tensor.__rmatmul__", case(T(3, 4), T(2, 3)))
add("mm", case(T(2, 3), T(3, 4)))
add("bmm", case(T(2, 2, 3), T(2, 3, 4)), case(T(0, 2, 3), T(0, 3, 4)))
add("mv", case(T(2, 3), T(3)))
add("dot", case(T(3), T(3)), case(T(0), T(0)))
add("outer ger", case(T(2), T(3)))
add(
    "addmm",
    case(T(4), T(2, 3), T(3, 4)),
    case(T(2, 4), T(2, 3), T(3, 4), beta=2, alpha=3),
    case(T(2, 4), T(2, 3), T(3, 4), beta=0),
)
add("addmv", case(T(2), T(2, 3), T(3), beta=2, alpha=3))
add("addr", case(T(2, 3), T(2), T(3), beta=2, alpha=3), has_strides=False)
add("addbmm", case(T(2, 2), T(2, 2, 3), T(2, 3, 2), beta=2))
add("baddbmm", case(T(2, 2, 2), T(2, 2, 3), T(2, 3, 2), alpha=2))
add("vdot", case(T(3), T(3)))
add("linalg.vecdot", case(T(2, 3), T(3)))
add("inner", case(T(2, 3), T(2, 2, 3)), case(T(), T(2)))
add("kron", case(T(2), T(3)), case(T(2, 1), T(3)))
add("linalg.multi_dot", case([T(2, 3), T(3, 2), T(2)]))
add("chain_matmul", case(T(2, 1), T(1, 3), T(3, 1)))
add("trace", case(T(3, 4)))
add(
    "einsum",
    case("ij,jk->ik", T(2, 3), T(3, 4)),
    case("ij,kj", T(2, 3), T(4, 3)),
    case("bA", T(2, 3)),
    case("ii", T(3, 3)),
    case("iji->ji", T(3, 2, 3)),
    case("i,j->ji", T(2), T(3)),
    case("i,i", T(2), T(1)),
    case("ij,ij->i", T(2, 3), T(2, 3)),
    case("ij,k->", T(2, 3), T(2)),
    case(",i->i", T(), T(3)),
    case("bhqd, bhkd -> bhqk", T(2, 2, 3, 2), T(2, 2, 4, 2)),
    case("...ij,...j->...i", T(2, 1, 2, 3), T(4, 3)),
    case("i...,i...->", T(2, 3), T(2, 3)),
    case("bn,anm,bm->ba", [T(2, 3), T(2, 3, 2), T(2, 2)]),
    case("ij,jk", T(2, 0), T(0, 3)),
    case(T(2, 3), [0, 1], T(3, 4), [1, 2], [2, 0]),
    has_strides=False,
)
add(
    "tensordot",
    case(T(2, 3, 4), T(3, 4, 2)),
    case(T(2), T(3), 0),
    case(T(2, 3, 4), T(4, 2), ([0, 2], [1, 0])),
    has_strides=False,
)
