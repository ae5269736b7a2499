"""Programs that run a few rows at a time. No row count here is a multiple of the lanes."""

import itertools
import re

import pytest

import rushlight as rl
from rushlight.func import grad, hessian, jacrev, vmap
from rushlight.nn import functional
from tests.compiler.replaying import replayed


def weights_of(widths, dtype):
    pairs = itertools.pairwise(widths)
    return [(rl.randn(a, b, dtype=dtype) / a**0.5, rl.randn(b, dtype=dtype)) for a, b in pairs]


def mlp(weights, x, activation=rl.tanh):
    for weight, bias in weights[:-1]:
        x = activation(x @ weight + bias)
    return x @ weights[-1][0] + weights[-1][1]


def with_weight_gradient(function):
    def loss(*args):
        result = function(*args)
        return result.sin().mean(), result

    return lambda *args: grad(loss, has_aux=True)(*args)


def regions_in(launches):
    return [each for each in launches if each.label.endswith("at a time")]


def tiled(launches):
    return [part for region in regions_in(launches) for part in region.parts()]


@pytest.mark.parametrize(
    ("transform", "samples", "widths", "dtype", "trains"),
    [
        (hessian, 67, (3, 20, 17, 1), rl.float32, False),
        (hessian, 131, (2, 9, 7, 1), rl.float64, True),
        (jacrev, 1001, (5, 70, 75, 3), rl.float32, True),
        (jacrev, 65, (4, 33, 6, 5), rl.float64, False),
    ],
)
def test_tiles_go_through_the_axis_of_vmap(
    checked_launches, transform, samples, widths, dtype, trains
):
    def derivatives(weights, x):
        return vmap(transform(lambda point: mlp(weights, point)))(x)

    launches = checked_launches(
        with_weight_gradient(derivatives) if trains else derivatives,
        lambda: (weights_of(widths, dtype), rl.randn(samples, widths[0], dtype=dtype)),
    )
    assert {each.label.split()[0] for each in regions_in(launches)} == {str(samples)}
    products = [each for each in tiled(launches) if each.function.name == "rl_tile_product"]
    assert max(matrices for *_, matrices, _ in (each.arguments for each in products)) > 1


def forces(weights, positions, senders, receivers):
    """Of a network that passes one message along each edge."""

    def energy(positions):
        messages = mlp(weights[:2], positions[senders] - positions.index_select(0, receivers))
        nodes = messages.new_zeros(len(positions), messages.shape[1])
        return mlp(weights[2:], nodes.index_add(0, receivers, messages)).sum()

    return grad(energy)(positions)


def graph(nodes, edges, widths, dtype):
    senders, receivers = rl.randint(-nodes, nodes, (edges,)), rl.randint(nodes, (edges,))
    return weights_of(widths, dtype), rl.randn(nodes, widths[0], dtype=dtype), senders, receivers


@pytest.mark.parametrize(("nodes", "edges", "dtype"), [(37, 1003, rl.float32), (5, 51, rl.float64)])
def test_gathers_and_scatters_around_a_region(checked_launches, nodes, edges, dtype):
    launches = checked_launches(
        with_weight_gradient(forces), lambda: graph(nodes, edges, (3, 18, 11, 7, 1), dtype)
    )
    assert sum(each.label.startswith(f"{edges} rows") for each in launches) > 1


@pytest.mark.parametrize(("row", "index"), [(0, 9), (100, -10), (100, 2**40)])
def test_a_tile_checks_the_rows_that_it_gathers(row, index):
    def make_args():
        return rl.randn(9, 5), rl.randint(-9, 9, (101,)), rl.randn(5, 4)

    fast = replayed(lambda table, rows, weight: (table[rows] @ weight).tanh(), make_args)
    table, rows, weight = make_args()
    rows[row] = index
    with pytest.raises(IndexError, match=str(index)):
        fast(table, rows, weight)


NORMALISATIONS = {
    "layer": lambda x: functional.layer_norm(x, x.shape[1:]),
    "group": lambda x: functional.group_norm(x, 3),
    "softmax": lambda x: x.softmax(1),
    "batch": lambda x: functional.batch_norm(x, None, None, training=True),
}


@pytest.mark.parametrize(
    ("name", "rows", "dtype"),
    [
        ("layer", 1001, rl.float32),
        ("group", 45, rl.float64),
        ("softmax", 77, rl.float32),
        ("batch", 203, rl.float64),
    ],
)
def test_normalisation_between_products(checked_launches, name, rows, dtype):
    def network(weights, x):
        # Without `sin`, batch normalisation would leave only rounding in the bias's gradient.
        return mlp(weights, x, lambda hidden: NORMALISATIONS[name](hidden.sin()))

    launches = checked_launches(
        with_weight_gradient(network),
        lambda: (weights_of((4, 21, 2), dtype), rl.randn(rows, 4, dtype=dtype)),
    )
    # Only batch normalisation has to wait for other rows.
    assert (len(regions_in(launches)) > 1) == (name == "batch")
    assert regions_in(launches)


@pytest.mark.parametrize("dtype", [rl.float32, rl.float64])
@pytest.mark.parametrize(
    "sizes", [(70,) * 4, (70, 70, 90, 133, 65, 200)], ids=["fixed", "changing"]
)
def test_each_rows_own_matrices_are_multiplied_in_its_tile(dtype, sizes):
    weight, shared = (rl.randn(n, 24, dtype=dtype, requires_grad=True) for n in (5, 2))

    def step(x, y):
        h = (x @ weight).tanh()
        paired = rl.einsum("zui,zij->zuj", h.view(-1, 8, 3), y)
        stacked = h.view(-1, 2, 3, 4).flatten(0, 1) @ h.view(-1, 4, 3)
        mixed = shared.expand(len(x), 2, 24) @ h[..., None]
        loss = paired.square().mean() + stacked.sin().mean() + mixed.square().mean()
        return rl.autograd.grad(loss, (weight, shared))

    compiled = rl.compile(step, fullgraph=True)
    for rows in sizes:
        operands = rl.randn(rows, 5, dtype=dtype), rl.randn(rows, 5, 3, dtype=dtype).mT
        rl.testing.assert_close(compiled(*operands), step(*operands), rtol=1e-4, atol=1e-5)
    assert not re.search(r"mm \[(70|\d*\*?n\d), \d+, \d+\]", str(rl.explain(compiled)))
