import collections

import pytest

import rushlight
from rushlight.func import grad, jvp, vmap
from rushlight.testing import assert_close

Pair = collections.namedtuple("Pair", "first second")


def data(lib):
    return lib.arange(6.0).view(2, 3) / 4 + 1, lib.tensor([0.5, -1.0, 2.0])


STORIES = {
    "shared argument": lambda v, m, x: v(lambda a, b: a @ b, (0, None))(m, x),
    "keyword": lambda v, m, x: v(lambda a, b: a * b)(m, b=x),
    "negative dims": lambda v, m, x: v(lambda a: a[:, None] * x, -1, -2)(m),
    "pytree dims": lambda v, m, x: v(lambda t: t["a"] * t["b"], ({"a": 1, "b": None},))(
        {"a": m, "b": 2}
    ),
    "pytree results": lambda v, m, x: v(lambda a: {"a": a, "b": [x, a]}, 0, {"a": 1, "b": 0})(m),
    "shared results": lambda v, m, x: v(lambda a: (a, x, 3), 0, (0, None, None))(m),
    "named tuples": lambda v, m, x: v(lambda p: Pair(p.second, p.first.sum()))(Pair(m, m)),
    "nested": lambda v, m, x: v(lambda a: v(lambda b: (a * b, a))(x))(m),
    "chunks": lambda v, m, x: v(lambda a, b: (a * b, b.sum()), (1, 0), chunk_size=2)(m, x),
    "empty batch": lambda v, m, x: v(lambda a: (a.softmax(0) @ x, x))(m[:0]),
    "empty samples": lambda v, m, x: v(lambda a: a.sum(), 1)(m[:0]),
    "writes its input": lambda v, m, x: [v(lambda a: a.mul_(2), 1, chunk_size=2)(m), m],
    "writes what is shared": lambda v, m, x: [v(lambda a: x.add_(1) + a)(m), x],
    "history": lambda v, m, x: v(lambda a: (a * 2, a.detach()))(m.requires_grad_()),
}
DRAWS = {
    "factory": lambda lib, a: a + lib.rand(3),
    "like": lambda lib, a: lib.randn_like(a),
    "integers": lambda lib, a: lib.randint(9, (2,)),
    "in place": lambda lib, a: a.clone().uniform_(),
    "dropout": lambda lib, a: lib.nn.functional.dropout(a),
    "dropout in place": lambda lib, a: lib.nn.functional.dropout(a * 1, inplace=True),
    "dropout of what is shared": lambda lib, a: lib.nn.functional.dropout(lib.ones(3)),
}


@pytest.mark.parametrize("name", STORIES)
def test_results_are_pytorchs(agrees_with_pytorch, name):
    agrees_with_pytorch(lambda lib: STORIES[name](lib.vmap, *data(lib)))


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("randomness", ["same", "different"])
@pytest.mark.parametrize("chunk_size", [None, 1])
def test_draws_are_pytorchs(agrees_with_pytorch, name, randomness, chunk_size):
    def story(lib):
        draw = lambda a: DRAWS[name](lib, a)
        mapped = lib.vmap(draw, randomness=randomness, chunk_size=chunk_size)
        return mapped(data(lib)[0]), lib.rand(1)

    agrees_with_pytorch(story)


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_needs_a_choice_of_randomness(name):
    with pytest.raises(RuntimeError, match="randomness"):
        vmap(lambda a: DRAWS[name](rushlight, a))(data(rushlight)[0])


def test_each_level_has_its_own_randomness():
    inner = vmap(lambda _: rushlight.rand(()), randomness="same")
    rows = vmap(inner, randomness="different")(rushlight.ones(2, 3)).tolist()
    assert [len(set(row)) for row in rows] == [1, 1]
    assert rows[0] != rows[1]


def test_derivatives_use_the_mask_that_dropout_drew():
    x, dropout = rushlight.ones(4, 16), rushlight.nn.functional.dropout
    assert_close(*vmap(lambda a: jvp(dropout, (a,), (a,)), randomness="different")(x))
    with_output = lambda a: ((y := dropout(a)).sum(), y)
    assert_close(*vmap(grad(with_output, has_aux=True), randomness="different")(x))


@pytest.mark.parametrize(
    ("error", "story"),
    [
        (ValueError, lambda v, m, x: v(lambda a, b: a)(m, x)),
        (ValueError, lambda v, m, x: v(lambda a, b: a)(m, 2)),
        (ValueError, lambda v, m, x: v(lambda a, b: a, (0,))(m, m)),
        (ValueError, lambda v, m, x: v(lambda a: a, (None,))(m)),
        (ValueError, lambda v, m, x: v(lambda a: a, 2)(m)),
        (ValueError, lambda v, m, x: v(lambda a: a)(a=m)),
        (ValueError, lambda v, m, x: v(lambda a: a, 0, None)(m)),
        (ValueError, lambda v, m, x: v(lambda a: a, 0, (0, 0))(m)),
        (ValueError, lambda v, m, x: v(lambda a: 3)(m)),
        (ValueError, lambda v, m, x: v(lambda a: a, chunk_size=0)(m)),
        (IndexError, lambda v, m, x: v(lambda a: a, 0, 2)(m)),
        (RuntimeError, lambda v, m, x: v(lambda a: a, randomness="some")(m)),
        (RuntimeError, lambda v, m, x: v(lambda a: x.add_(a))(m)),
        (RuntimeError, lambda v, m, x: v(lambda a: x.uniform_(), randomness="different")(m)),
        (RuntimeError, lambda v, m, x: v(lambda a: a.item())(x)),
        (RuntimeError, lambda v, m, x: v(lambda a: a[a > 0])(m)),
        (RuntimeError, lambda v, m, x: v(lambda a: a.requires_grad_())(m)),
    ],
)
def test_errors(lib, error, story):
    with pytest.raises(error):
        story(lib.vmap, *data(lib))


def test_a_sample_cannot_leave_its_vmap(lib):
    kept = []
    lib.vmap(lambda a: kept.append(a) or a)(lib.ones(2))
    with pytest.raises(RuntimeError, match="vmap"):
        kept[0] + 1


@pytest.mark.parametrize(
    "view",
    [
        lambda row: row.as_strided((3,), (1,), 1),
        lambda row: row.as_strided((2,), (3,)),
        lambda row: row[1:].as_strided((2,), (1,), 0),
        lambda row: row[:0].as_strided((1,), (1,)),
    ],
)
def test_as_strided_stays_within_each_sample(lib, view):
    samples = lib.zeros(4, 3, 3)[:2, :2]
    with pytest.raises(RuntimeError, match="as_strided"):
        lib.vmap(view)(samples[0])
    with pytest.raises(RuntimeError, match="as_strided"):
        lib.vmap(lib.vmap(view))(samples)
    last = lib.vmap(lambda row: row.as_strided((2,), (1,), 1))(lib.arange(6).view(2, 3))
    assert last.tolist() == [[1, 2], [4, 5]]


@pytest.mark.parametrize("chunk_size", [None, 1])
def test_results_share_memory_with_what_they_show(agrees_with_pytorch, chunk_size):
    def story(lib):
        m, x = data(lib)
        function = lambda a, b: (x, b[1:], x * 2, a, a.expand(2, 3))
        results = lib.vmap(function, (0, None), chunk_size=chunk_size)(m, x)
        m.add_(1), x.add_(1)
        return results, [each.stride() for each in results]

    agrees_with_pytorch(story)
