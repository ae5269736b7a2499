"""Reading and writing the elements that indices name."""

from tests.samples.table import FLOATS, NAN, REALS, T, add, case, given, index, mask

CUBE, MATRIX, ALL = T(2, 3, 4), T(3, 4), slice(None)
REPEATED, DISTINCT = index([2, 0, 2]), index([2, 0])
PICKS = index([[1, 0, 1], [2, 2, 0]])

KEYS = [
    1,
    (..., slice(1, None, 2)),
    (None, ALL, -1),
    (ALL, DISTINCT),
    (index([1, 0]), ALL, index([[3], [-2]])),
    (0, [2, 1], slice(2)),
]
MASKS = [mask(2, 3), (ALL, mask(3))]
add(
    "Tensor.__getitem__",
    *(case(CUBE, key) for key in KEYS),
    case(MATRIX, REPEATED),
    has_strides=False,
)
add("Tensor.__getitem__", *(case(CUBE, key) for key in MASKS), reads_values=True, has_strides=False)
add("Tensor.__setitem__", *(case(CUBE, key, 2) for key in KEYS + MASKS))
add("Tensor.__setitem__", case(MATRIX, DISTINCT, T(4)), case(MATRIX, (ALL, 1), T(3)))
add("Tensor.__setitem__", case(T(3), given([1, 0, 1], "bool"), T(2)))
add("Tensor.__setitem__", case(T(2, 3, 2), (ALL, given([1, 0, 1], "bool")), T(2, 1)))
add("Tensor.__setitem__", case(T(3, 2), mask(3), T(2)))
add("Tensor.__setitem__", *(case(T(3), key, -1e9) for key in (0, [0], mask(3))), dtypes=FLOATS)
add("index_put", case(MATRIX, (DISTINCT,), T(2, 4)), case(MATRIX, (REPEATED, REPEATED), T(3), True))
add("index_select", case(MATRIX, 1, REPEATED), case(MATRIX, 0, index(1)), case(T(), 0, index([0])))
add("index_add", case(MATRIX, 1, REPEATED, T(3, 3)), case(T(3), 0, DISTINCT, T(2), alpha=2))
add("gather", case(MATRIX, 0, PICKS), case(MATRIX, -1, PICKS), case(T(), 0, index(0)))
add("scatter", case(MATRIX, 1, index([[1, 0], [2, 3]]), T(2, 2)), case(MATRIX, 0, PICKS, 2))
add("scatter_add", case(MATRIX, 1, PICKS, T(2, 3)), case(T(), 0, index(0), T()))
add("masked_select", case(MATRIX, mask(4)), case(T(), mask(4)), reads_values=True)
add(
    "nonzero",
    case(given([[0, 1], [2, 0]])),
    case(given([[0, 1], [2, 0]]), as_tuple=True),
    case(T()),
    reads_values=True,
    has_strides=False,
)

# These give views in eager code, and copies where the index has no one value.
POSITIONS = [index(1), (ALL, index(-1), index(2)), (index(1), ALL, DISTINCT)]
add("Tensor.__getitem__", case(CUBE, POSITIONS[-1]), has_strides=False)
add("Tensor.__setitem__", *(case(CUBE, key, T()) for key in POSITIONS), case(CUBE, index(0), T(4)))
add("index_put", case(MATRIX, (index(1),), T(4)), case(CUBE, (mask(2, 3),), T()))
add("index_put", case(T(3), (mask(3),), T(), accumulate=True))
add("take", case(MATRIX, index([[11, 0], [-2, 0]])), case(MATRIX, index(5)), case(T(), index([0])))
add(
    "take_along_dim",
    case(MATRIX, index([[1, 0, 1]]), 1),
    case(T(3, 1), PICKS, dim=0),
    case(MATRIX, index([[-1], [0], [-3]]), -1),
    case(T(3), index([2, 0, 2])),
    case(T(1, 4), index([[3], [1]])),
)
add(
    "index_fill",
    case(MATRIX, 1, REPEATED, 2),
    case(MATRIX, 0, index([-1, 0]), T()),
    case(MATRIX, -1, index(1), T()),
    case(T(), 0, index([0]), T()),
    case(T(), 0, index(0), 1),
)
add(
    "index_copy",
    case(MATRIX, 1, DISTINCT, T(3, 2)),
    case(T(3), 0, index(1), T()),
    case(T(), 0, index([0]), T()),
)
add(
    "put",
    case(MATRIX, index([[11, 0], [-2, 3]]), T(4)),
    case(MATRIX, REPEATED, T(3), True),
    case(T(), index(0), T()),
)
add(
    "masked_scatter",
    case(MATRIX, mask(3, 4), T(2, 5)),
    case(MATRIX, mask(4), T(12)),
    case(T(), given(True, "bool"), T(1)),
    case(T(2), given([0, 0], "bool"), T(0)),
)
add("scatter", *(case(MATRIX, 1, PICKS, 2, reduce=how) for how in ("add", "multiply")))

MEETING = index([[1, 0, 1, 1, 3], [2, 2, 0, 2, 2]])
for include_self in (True, False):
    for how in ("sum", "prod", "mean", "amax", "amin"):
        add("scatter_reduce", case(MATRIX, 1, MEETING, T(2, 5), how, include_self=include_self))
    for how in ("prod", "mean", "amax", "amin"):
        add("index_reduce", case(MATRIX, 1, REPEATED, T(3, 3), how, include_self=include_self))
add("scatter_reduce", *(case(T(), 0, index(0), T(), how) for how in ("prod", "amax")))
add("scatter_reduce", case(given([1, 2, 3]), 0, REPEATED, given([3, 0, 3]), "amax"), dtypes=REALS)
add("scatter_reduce", case(given([0, 2, 3]), 0, REPEATED, given([0, 4, 2]), "prod"))
add("scatter_reduce", case(T(3), 0, REPEATED, given([NAN, 9.0, 1.0]), "amax"), dtypes=FLOATS)
add(
    "as_strided_scatter",
    case(T(6), T(2, 2), (2, 2), (1, 2)),
    case(MATRIX, T(3), (3,), (4,)),
    has_strides=False,
)
add("as_strided_scatter", case(T(6), T(2), (2,), (2,), 1), has_strides=False)
