"""Random draws beyond the uniform and the normal."""

from tests.samples.table import T, add, case, given, methods, only, positive

RANDOM = {"is_random": True, "dtypes": only("float32", "float64")}
add(methods("exponential_ cauchy_ log_normal_"), case(T(2, 3)), **RANDOM)
add("Tensor.geometric_", case(T(2, 3), 0.3), **RANDOM)
add("Tensor.random_", case(T(2, 3)), case(T(2, 3), -4, 9), **RANDOM)
add("multinomial", case(positive(6), 4), case(positive(2, 5), 7, True), **RANDOM)
add("poisson", case(T(2, 3, low=1, high=25)), **RANDOM)
add("binomial", case(given([5.0, 9.0, 80.0]), T(2, 3, low=0.1, high=0.9)), **RANDOM)
