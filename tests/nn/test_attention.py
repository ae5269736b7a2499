import math

import pytest

import rushlight
from rushlight import nn
from rushlight.nn import functional as F
from rushlight.testing import assert_close
from tests.compiler.replaying import replayed


def sequences(library, *shapes):
    return [library.randn(shape, dtype=library.float64, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("kind", ["none", "boolean", "additive", "causal"])
def test_scaled_dot_product_with_dropout(agree, derivatives, kind):
    def story(library):
        inputs = sequences(library, (2, 4, 3, 5), (2, 2, 4, 5), (2, 2, 4, 2))
        allowed = library.tensor([[1, 0, 1, 1], [0, 0, 0, 0], [1, 1, 0, 0]]).bool()
        additive = library.randn(3, 4).double().masked_fill(~allowed, -math.inf)
        mask = {"boolean": allowed, "additive": additive}.get(kind)
        output = library.nn.functional.scaled_dot_product_attention(
            *inputs, mask, 0.3, kind == "causal", scale=0.7, enable_gqa=True
        )
        return derivatives(library, output, inputs)

    agree(story)


def test_attention_in_half_precision_does_not_overflow():
    x = rushlight.full((2, 8), 300.0).half()
    assert F.scaled_dot_product_attention(x, x, x).tolist() == x.tolist()


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bias": False, "batch_first": True},
        {"add_bias_kv": True, "add_zero_attn": True, "kdim": 3, "vdim": 5},
    ],
    ids=str,
)
def test_multihead_attention(agree, derivatives, options, need_weights):
    def story(library):
        layer = library.nn.MultiheadAttention(4, 2, 0.25, dtype=library.float64, **options)
        inputs = sequences(library, (3, 3, 4), (3, 3, layer.kdim), (3, 3, layer.vdim))
        padding = library.tensor([[0, 0, 1], [0, 0, 0], [0, 1, 1]]).bool()
        hidden = library.ones(6, 3, 3).triu(1).bool()
        output, weights = layer(*inputs, padding, need_weights, hidden)
        single = layer.eval()(*(x[0] for x in inputs), padding[0], average_attn_weights=False)
        gradients = derivatives(library, output, [*inputs, *layer.parameters()])
        return repr(layer), layer.state_dict(), gradients, weights, single, output.stride()

    agree(story)


@pytest.mark.parametrize(
    "options",
    [{}, {"activation": "gelu", "batch_first": True, "norm_first": True, "bias": False}],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
def test_seeded_transformer_in_training(agree, derivatives, options):
    def story(library):
        model = library.nn.Transformer(4, 2, 2, 2, 6, dtype=library.float64, **options)
        src, tgt = sequences(library, (3, 3, 4), (3, 3, 4))
        causal = model.generate_square_subsequent_mask(3, dtype=library.float64)
        padding = library.tensor([[0, 0, 1], [0, 0, 0], [0, 1, 1]]).bool()
        output = model(src, tgt, None, causal, None, padding, None, padding, tgt_is_causal=True)
        gradients = derivatives(library, output, [src, tgt, *model.parameters()], 1)
        return repr(model), model.state_dict(), gradients

    agree(story)


def test_stacks_hold_independent_copies_of_their_layer():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6), 2)
    decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 6), 2)
    assert [len(list(each.parameters())) for each in (encoder, decoder)] == [24, 36]
    attention = encoder.layers[0].self_attn
    assert type(attention) is nn.modules.activation.MultiheadAttention
    assert type(attention.out_proj) is nn.modules.linear.NonDynamicallyQuantizableLinear


def attend(library, shapes=((2, 1, 4),) * 3, **options):
    return library.nn.MultiheadAttention(4, 2)(*map(library.ones, shapes), **options)


def scaled(library, *args, **options):
    return library.nn.functional.scaled_dot_product_attention(*args, **options)


@pytest.mark.parametrize(
    "story",
    [
        lambda t: t.nn.MultiheadAttention(5, 2),
        lambda t: t.nn.MultiheadAttention(4, 0),
        lambda t: t.nn.TransformerEncoderLayer(4, 2, activation="tanh"),
        lambda t: attend(t, is_causal=True),
        lambda t: attend(t, attn_mask=t.zeros(3, 2)),
        lambda t: attend(t, attn_mask=t.zeros(2, 2).long()),
        lambda t: attend(t, key_padding_mask=t.zeros(2, 2)),
        lambda t: attend(t, [(2, 1, 4), (2, 1, 4), (3, 1, 4)]),
        lambda t: attend(t, [(2, 1, 3), (2, 1, 4), (2, 1, 4)]),
        lambda t: scaled(t, t.ones(2, 3), t.ones(2, 4), t.ones(2, 3)),
        lambda t: scaled(t, t.ones(2, 3), t.ones(2, 3).double(), t.ones(2, 3)),
        lambda t: scaled(t, *[t.ones(2, 3)] * 3, t.ones(4, 2, 2)),
        lambda t: scaled(t, *[t.ones(2, 3)] * 3, dropout_p=1.5),
    ],
)
def test_refusals(both_refuse, story):
    both_refuse(story)


AT_THE_END, IN_FRONT = [[0, 0, 1], [0, 1, 1]], [[1, 0, 0], [0, 1, 1]]


def encoder_of(library, layer=None, **options):
    settings = {"nhead": 2, "dim_feedforward": 6, "dropout": 0, "batch_first": True} | (layer or {})
    layer = library.nn.TransformerEncoderLayer(4, **settings)
    return library.nn.TransformerEncoder(layer, 2, **options).eval()


def encode(library, encoder, padding=AT_THE_END, **options):
    padding = library.tensor(padding).bool()
    return encoder(library.randn(2, 3, 4), src_key_padding_mask=padding, **options)


def with_nan_at_padding(library):
    padding = library.tensor(AT_THE_END).bool()
    src = library.randn(2, 3, 4).masked_fill(padding[..., None], math.nan)
    return encoder_of(library)(src, src_key_padding_mask=padding.float())


def with_a_last_norm(library):
    norm = library.nn.LayerNorm(4)
    library.nn.init.normal_(norm.bias)
    return encode(library, encoder_of(library, norm=norm))


def without_the_fast_path(library):
    library.backends.mha.set_fastpath_enabled(False)
    try:
        return encode(library, encoder_of(library)), library.backends.mha.get_fastpath_enabled()
    finally:
        library.backends.mha.set_fastpath_enabled(True)


def inside(block, library, is_frozen=False):
    encoder = encoder_of(library).requires_grad_(not is_frozen)
    with block:
        return encode(library, encoder)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "story",
    [
        lambda lib: encode(lib, encoder_of(lib)),
        lambda lib: encode(lib, encoder_of(lib), [[1, 1, 1], [0, 0, 0]]),
        lambda lib: encode(lib, encoder_of(lib), IN_FRONT),
        lambda lib: encode(lib, encoder_of(lib, mask_check=False), IN_FRONT),
        lambda lib: encode(lib, encoder_of(lib, enable_nested_tensor=False)),
        lambda lib: encode(lib, encoder_of(lib).train()),
        lambda lib: encode(lib, encoder_of(lib), mask=lib.zeros(3, 3).bool()),
        lambda lib: encode(lib, encoder_of(lib, {"nhead": 1})),
        lambda lib: encode(lib, encoder_of(lib, {"bias": False})),
        lambda lib: encode(lib, encoder_of(lib, {"norm_first": True})),
        lambda lib: encode(lib, encoder_of(lib, {"activation": "gelu"})),
        lambda lib: encode(lib, encoder_of(lib, {"activation": lib.nn.ReLU()})),
        lambda lib: encode(lib, encoder_of(lib, {"activation": lib.relu})),
        lambda lib: encode(lib, encoder_of(lib, {"activation": lib.tanh})),
        lambda lib: encode(lib, encoder_of(lib, {"batch_first": False}), [[0, 1]] * 3),
        lambda lib: inside(lib.enable_grad(), lib),
        lambda lib: inside(lib.enable_grad(), lib, is_frozen=True),
        lambda lib: inside(lib.inference_mode(), lib),
        lambda lib: inside(lib.device("cpu"), lib),
        lambda lib: inside(lib.overrides.BaseTorchFunctionMode(), lib),
        with_nan_at_padding,
        with_a_last_norm,
        without_the_fast_path,
    ],
)
def test_encoder_gives_pytorchs_values_at_padding(agree, story):
    agree(lambda library: library.no_grad()(story)(library))


@pytest.mark.parametrize("has_history", [False, True])
def test_encoder_treats_padding_alike_in_a_loop_a_batch_and_a_replay(has_history):
    encoder = encoder_of(rushlight).requires_grad_(False)

    def run(src, padding):
        return encoder(src, src_key_padding_mask=padding)

    sources = rushlight.randn(2, 2, 3, 4).requires_grad_(has_history)
    paddings = rushlight.tensor([AT_THE_END, IN_FRONT]).bool()
    expected = rushlight.stack(list(map(run, sources, paddings)))
    assert [bool(expected[at, 1, 2].any()) for at in (0, 1)] == [has_history, True]
    assert_close(rushlight.vmap(run)(sources, paddings), expected)
    if not has_history:
        fast = replayed(run, lambda: [sources[0], paddings[0]])
        assert_close(rushlight.stack(list(map(fast, sources, paddings))), expected)
        encoder.train()
        assert fast(sources[0], paddings[0])[1, 2].any()


def test_naming_an_attention_kernel_changes_nothing():
    attention, x = rushlight.nn.attention, rushlight.arange(24.0).view(2, 3, 4).sin()
    expected = rushlight.nn.functional.scaled_dot_product_attention(x, x, x)
    for backends in attention.SDPBackend.MATH, list(attention.SDPBackend):
        with attention.sdpa_kernel(backends):
            assert rushlight.equal(
                rushlight.nn.functional.scaled_dot_product_attention(x, x, x), expected
            )
    with pytest.raises(AssertionError, match="SDPBackend"), attention.sdpa_kernel("flash"):
        pass
