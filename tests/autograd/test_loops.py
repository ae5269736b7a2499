import tracemalloc

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import rushlight as rl
from rushlight._core.generated import generator
from rushlight.autograd import _loops
from rushlight.nn.functional import _attention, _recurrence
from tests.compiler.deferring import counted


@pytest.fixture
def everywhere(monkeypatch):
    """Small inputs take the loops too, on the eager kernels."""
    monkeypatch.setattr(_recurrence, "_MIN_EAGER_STEPS", 2)
    monkeypatch.setattr(_attention, "_MIN_QUERIES", 1)
    monkeypatch.setattr(_attention, "_BLOCK_SCORES", 1)
    monkeypatch.setattr(_loops, "_built", lambda *arguments: None)


def agree(story):
    def told(library):
        random = np.random.default_rng(0)
        draw = lambda *shape: library.tensor(random.normal(size=shape), requires_grad=True)
        with sdpa_kernel(SDPBackend.MATH):
            return [each.detach().numpy() for each in story(library, draw)]

    for ours, theirs in zip(told(rl), told(torch), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-9)


def orders(library, outputs, inputs, count):
    found = list(outputs)
    for _ in range(count):
        total = sum(each.sin().sum() for each in outputs)
        found += (outputs := library.autograd.grad(total, inputs, create_graph=True))
    return found


def recurrent(kind, steps, count, lengths=None, batch=3, **options):
    def story(library, draw):
        layer = getattr(library.nn, kind)(3, 4, **options).double()
        layer.load_state_dict({name: draw(*x.shape) / 3 for name, x in layer.state_dict().items()})
        x = given = draw(steps, batch, 3)
        if lengths:
            given = library.nn.utils.rnn.pack_padded_sequence(x, lengths)
        output, state = layer(given)
        outputs = [output.data if lengths else output, *(state if kind == "LSTM" else [state])]
        return orders(library, outputs, [x, *layer.parameters()], count)

    return story


def attending(queries, keys, count, mask=None, **options):
    def story(library, draw):
        inputs = [draw(2, 2, queries, 3), draw(2, 1, keys, 3), draw(keys, 5)]
        given = mask and (draw(*mask[1]) if mask[0] is float else draw(*mask[1]) > 0)
        output = library.nn.functional.scaled_dot_product_attention(*inputs, given, **options)
        return orders(library, [output], inputs + [given] * bool(mask and mask[0] is float), count)

    return story


STORIES = {
    "lstm": recurrent("LSTM", 3, 3),
    "projected": recurrent("LSTM", 4, 2, proj_size=2, bidirectional=True),
    "packed": recurrent("GRU", 6, 2, [6, 4, 2], bidirectional=True),
    "plain": recurrent("RNN", 3, 2, bias=False, num_layers=2),
    "causal": attending(129, 70, 3, is_causal=True),
    "fewer queries": attending(70, 150, 1, is_causal=True),
    "padding": attending(70, 9, 2, (bool, (2, 1, 1, 9))),
    "bias": attending(70, 9, 2, (float, (70, 9))),
}


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("story", STORIES.values(), ids=STORIES)
def test_derivatives_of_any_order_are_pytorchs(story, everywhere):
    agree(story)


@pytest.mark.parametrize(
    "story",
    [
        recurrent("LSTM", 17, 1, bidirectional=True),
        recurrent("LSTM", 17, 1, batch=37),
        recurrent("GRU", 17, 2, batch=37),
        attending(600, 520, 1, is_causal=True),
    ],
)
def test_built_bodies_give_the_same(story, monkeypatch):
    monkeypatch.delattr(_loops, "on_arrays")
    agree(story)


@pytest.mark.parametrize("kind", ["recurrence", "attention"])
def test_transforms_agree_with_the_plain_form(kind, request):
    layer, x = (
        rl.nn.GRU(2, 3).double(),
        rl.randn(2, 66 if kind == "attention" else 3, 2, 2).double(),
    )

    def loss(weights, x):
        if kind == "recurrence":
            return rl.func.functional_call(layer, weights, x)[0].sin().sum()
        query = x.transpose(0, 1) @ weights["weight_ih_l0"].T
        return (
            rl.nn.functional.scaled_dot_product_attention(query, query, query, is_causal=True)
            .sin()
            .sum()
        )

    def results():
        weights, slope = dict(layer.named_parameters()), rl.func.grad(loss, (0, 1))
        return rl.func.vmap(slope, (None, 0))(weights, x), rl.func.jvp(
            lambda x: slope(weights, x), (x[0],), (x[1],)
        )

    expected = results()
    request.getfixturevalue("everywhere")
    rl.testing.assert_close(results(), expected)


def test_the_memory_of_attention_is_linear_in_its_length():
    def peak(length):
        x = rl.randn(1, length, 4, requires_grad=True)
        tracemalloc.start()
        rl.nn.functional.scaled_dot_product_attention(x, x, x).sum().backward()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1024)  # which imports the compiler, and builds
    assert peak(4096) < 4096**2  # a quarter of its scores' bytes


def test_one_build_serves_sequences_of_any_length():
    layer = rl.nn.GRU(3, 4)
    with counted() as accounts:
        for steps in range(5, 25):
            layer(rl.ones(steps, 3))[0].sum().backward()
    assert accounts.segments["building"] <= 2 and accounts.segments["built"] >= 14
    assert not generator().has_failed


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_draws_its_dropout_again(is_causal, monkeypatch):
    def outcome(t):
        t.manual_seed(0)
        shapes = (2, 3, 7, 4), (2, 1, 5, 4), (2, 1, 5, 6)
        inputs = [t.randn(shape, dtype=t.float64, requires_grad=True) for shape in shapes]
        mask = None if is_causal else t.rand(7, 5) < 0.8
        y = t.nn.functional.scaled_dot_product_attention(*inputs, mask, 0.3, is_causal)
        first = t.autograd.grad(y.sin().sum(), inputs, create_graph=True)
        second = t.autograd.grad(sum(x.square().sum() for x in first), inputs, retain_graph=True)
        seeds = t.randn(2, *y.shape, dtype=y.dtype)
        batched = t.autograd.grad(y, inputs, seeds, is_grads_batched=True)
        return [x.tolist() for x in (y, *first, *second, *batched, t.rand(1))]

    monkeypatch.setattr(_attention, "_MIN_REDRAWN", 1)
    monkeypatch.setattr(_attention, "_BLOCK_SCORES", 15)
    rl.testing.assert_close(outcome(rl), outcome(torch), rtol=1e-9, atol=1e-12)


def test_attention_with_dropout_holds_a_block_of_scores_at_a_time(monkeypatch):
    monkeypatch.setattr(_attention, "_MIN_REDRAWN", 1)
    monkeypatch.setattr(_attention, "_BLOCK_SCORES", 2**16)
    x = rl.randn(1, 2048, 4, requires_grad=True)
    for _ in range(2):  # the first builds its kernels
        tracemalloc.start()
        rl.nn.functional.scaled_dot_product_attention(x, x, x, dropout_p=0.1).sum().backward()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert most < 2 * 2048**2  # half its scores' bytes
