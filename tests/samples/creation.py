"""Factories and random draws."""

from tests.samples.table import FLOATS, INF, Named, T, add, case, methods, only, positive

DOUBLE, LONG = Named("float64"), Named("int64")
SIZES = case(2, 3), case((2, 0)), case(()), case(size=[2], dtype=DOUBLE)
LIKE = case(T(2, 3)), case(T()), case(T(2, 3), dtype=DOUBLE)

add("zeros ones", *SIZES)
add("empty", *SIZES, has_values=False)
add("full", *(case((2, 3), value) for value in (True, 2, 1.5, 1j)), case([2], 1.5, dtype=LONG))
add("full", case([2], -1, dtype=Named("uint8")), case([2], 2**63 - 1), case([2], -INF))
add("zeros_like ones_like", *LIKE)
add("empty_like", *LIKE, has_values=False)
add("full_like", case(T(2, 3), 2), case(T(2), 1.5, dtype=DOUBLE))
add(methods("new_zeros new_ones"), case(T(2), 2, 3), case(T(2), (), dtype=LONG))
add(methods("new_empty new"), case(T(2), 2, 3), has_values=False)
add("Tensor.new_full", case(T(2), (2, 3), 2))
add(methods("new_tensor new"), case(T(2), [[1, 0]]))
add("arange", case(5), case(1, 10, 3), case(0, 1, 0.1), case(3, -2, -1.5), case(3, dtype=DOUBLE))
add("arange", case(0), case(0.0, 3), case(start=1, end=4), case(end=3))
add("linspace logspace", case(-1, 1, 7), case(0, 1, 1), case(0, 1, 0), case(0, 2, 5, dtype=DOUBLE))
add("linspace", case(0, 10, 4, dtype=LONG), case(0, 1j, steps=3))
add("logspace", case(0, 3, 4, base=2))
add("eye", case(3), case(2, 3, dtype=LONG), case(0))
add("fft.fftfreq fft.rfftfreq", case(4), case(5, 0.1), case(5, dtype=DOUBLE))
add(
    "tensor as_tensor",
    *(case(data) for data in (1.5, [[1, 2], [3, 4]], [True, 2], [1, 2j], [], [[], []])),
    case([1.5, 2], dtype=LONG),
)
add("as_tensor", case(T(2, 3)), case(T(2, 3), dtype=DOUBLE))
LEGACY = ["Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double"]
add(" ".join(f"{kind}Tensor" for kind in ["", *LEGACY]), case([[1, 0]]), case())
add("Tensor FloatTensor LongTensor", case(2, 3), has_values=False)

RANDOM = {"is_random": True}
add("rand randn", *SIZES, case(4, 5), **RANDOM)
add("rand_like randn_like", *LIKE, case(T(4, 5)), **RANDOM)
add("randint", case(5, (2, 3)), case(-3, 2**40, (4,)), case(2, size=(3,), dtype=DOUBLE), **RANDOM)
add("randint_like", case(T(2, 3), 2), case(T(2, 3), 0, 2), **RANDOM)
add("randperm", case(7), case(0), **RANDOM)
add("bernoulli", case(T(4, 5, low=0, high=1)), dtypes=FLOATS, **RANDOM)
add("Tensor.bernoulli_", case(T(4, 5), T(5, low=0, high=1, dtype="float32")), **RANDOM)
add(methods("uniform_ normal_"), case(T(2, 3)), case(T(4, 5), 1, 2), **RANDOM)
add(
    "normal",
    case(1.0, 2.0, (4, 5)),
    case(T(2, 3), 2.0),
    case(1.0, positive(2, 3)),
    case(T(4, 5), positive(5)),
    dtypes=only("float32", "float64"),
    **RANDOM,
)
