from hypothesis import given, settings
from hypothesis import strategies as st

from rushlight._compiler.passes.regroup import polynomials as poly

MONOMIALS = st.lists(st.integers(0, 3), max_size=3).map(lambda atoms: tuple(sorted(atoms)))
POLYNOMIALS = st.dictionaries(MONOMIALS, st.integers(-6, 6).filter(bool), min_size=1, max_size=4)
SEEDED = settings(derandomize=True, database=None, deadline=None)


@SEEDED
@given(POLYNOMIALS, st.integers(-5, 5).filter(bool), MONOMIALS)
def test_all_multiples_have_one_core(p, weight, factor):
    multiple = poly.scaled(p, weight, factor)
    content, common, core = poly.factored(multiple, lambda atom: True)
    assert poly.scaled(core, content, common) == multiple
    assert core == poly.factored(p, lambda atom: True)[2]


@SEEDED
@given(st.lists(POLYNOMIALS, max_size=6), POLYNOMIALS, st.integers(-3, 3).filter(bool))
def test_what_a_span_finds_adds_up(known, other, weight):
    span = poly.Span()
    for name, each in enumerate(known):
        span.add(each, name)
    for wanted in [other, *(poly.plus(a, b, weight) for a in known for b in known)]:
        total = {}
        for name, count in (found := span.find(wanted) or {}).items():
            total = poly.plus(total, known[name], count)
        assert not found or total == wanted


def test_a_span_finds_a_sum_and_refuses_terms_that_cancel():
    span = poly.Span()
    span.add({(0,): 1, (1,): 2}, "both")
    span.add({(1,): 1}, "second")
    assert span.find({(0,): 3, (1,): 7}) == {"both": 3, "second": 1}
    assert span.find({(0,): 3}) is None
    assert span.find({(0, 1): 1}) is None
