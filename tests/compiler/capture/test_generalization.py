import pytest

from rushlight._compiler.capture.generalization import Template
from rushlight._core.patterns import packed
from rushlight._core.symbolic import written


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        (lambda n, m: (n, 8, 8 * n, m, 3 * m), "n0 8 8*n0 n1 3*n1"),
        (lambda n, m: (n, n * n * 4, n * m, m), "n0 4*n0*n0 n0*n1 n1"),
        (lambda n, m: (n, n - 1, 2 * n + 3), "n0+1 n0 2*n0+5"),
        (lambda n, m: (6 * n, 4 * n), "3*n0 2*n0"),
        (lambda n, m: (n, m, n + m, -1), "n0 n1 n1+n0 -1"),
    ],
)
def test_relations_are_found_and_checked(sizes, expected):
    template = Template([sizes(*each) for each in [(20, 133), (31, 290), (23, 171)]])
    assert " ".join(map(written, template.sizes)) == expected
    assert template.bind(packed(*sizes(64, 64))) is not None
    first, *others = sizes(64, 64)
    assert template.bind(packed(first + 1, *others)) is None


def test_sizes_zero_and_one_and_fixed_ones_stay_numbers():
    assert Template([(5, 6, 7), (0, 1, 9)], fixed=[2]).sizes == [0, 1, 9]
