"""Reading and writing the elements that indices name."""

from tests.samples.table import FLOATS, T, add, case, given, index, mask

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
add("Tensor.__setitem__", case(T(3), given([1, 0, 1], "bool"), T(2)), reads_values=True)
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
