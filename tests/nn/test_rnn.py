import pickle

import pytest

import rushlight
from rushlight import nn
from rushlight.nn.utils.rnn import PackedSequence, pack_padded_sequence, pack_sequence

DEEP = {"num_layers": 2, "dropout": 0.3, "bidirectional": True}
LAYERS = [
    ("RNN", {}),
    ("RNN", {"nonlinearity": "relu", "bias": False, **DEEP}),
    ("GRU", {"batch_first": True, **DEEP}),
    ("LSTM", {}),
    ("LSTM", {"proj_size": 2, "bias": False, "batch_first": True, **DEEP}),
]
every_layer = pytest.mark.parametrize(("kind", "options"), LAYERS, ids=str)


def as_list(state):
    return list(state) if isinstance(state, tuple) else [state]


def joined(library, output, state):
    return library.cat([each.flatten() for each in (output, *as_list(state))])


@every_layer
@pytest.mark.parametrize("shape", [(10, 2, 4), (3, 4)])
def test_layer_from_zeros_and_from_a_state(agree, derivatives, kind, options, shape):
    def story(library):
        layer = getattr(library.nn, kind)(4, 3, dtype=library.float64, **options)
        layer.flatten_parameters()
        x = library.randn(shape, dtype=library.float64, requires_grad=True)
        first, state = layer(x)
        total = joined(library, *layer(x, state))
        gradients = derivatives(library, total, [x, *layer.parameters()])
        return repr(layer), layer.state_dict(), layer.all_weights, first, first.stride(), gradients

    agree(story)


@every_layer
def test_packed_layer(agree, derivatives, kind, options):
    def story(library):
        layer, rnn = getattr(library.nn, kind)(4, 3, **options).double(), library.nn.utils.rnn
        x = library.randn(4, 5, 4, dtype=library.float64, requires_grad=True)
        packed = rnn.pack_padded_sequence(x, library.tensor([2, 4, 1, 2]), True, False)
        output, state = layer(packed, layer(packed)[1])
        padded, lengths = rnn.pad_packed_sequence(output, True, -1.0, total_length=6)
        total = joined(library, padded, state)
        return tuple(packed), lengths, derivatives(library, total, [x, *layer.parameters()], 1)

    agree(story)


@pytest.mark.parametrize("shape", [(2, 4), (4,)])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("RNNCell", ()), ("RNNCell", (False, "relu")), ("GRUCell", ()), ("LSTMCell", ())],
)
def test_cell(agree, derivatives, kind, options, shape):
    def story(library):
        cell = getattr(library.nn, kind)(4, 3, *options).double()
        x = library.randn(shape, dtype=library.float64, requires_grad=True)
        total = joined(library, x, cell(x, cell(x)))
        return repr(cell), cell.state_dict(), derivatives(library, total, [x, *cell.parameters()])

    agree(story)


def test_bases():
    assert isinstance(nn.GRU(2, 3), nn.RNNBase)
    assert nn.RNNCellBase(2, 3, True, 5).weight_ih.shape == (15, 2)


def test_a_weight_may_be_replaced_by_a_computed_one(agree):
    def story(library):
        layer = library.nn.GRU(2, 3)
        raw = layer.weight_hh_l0
        del layer.weight_hh_l0
        layer.weight_hh_l0 = raw * 2
        layer(library.ones(3, 2))[0].sum().backward()
        return raw.grad

    agree(story)


@pytest.mark.parametrize("batch_first", [False, True])
def test_padding_and_packing_round_trips(agree, batch_first):
    def story(library):
        rnn, parts = library.nn.utils.rnn, [library.randn(length, 2) for length in (3, 2, 2)]
        padded, packed = rnn.pad_sequence(parts, batch_first, 7.0), rnn.pack_sequence(parts)
        return (
            padded.stride(),
            rnn.pad_sequence(
                [parts[0][:, 0].long(), parts[0][:0, 0].long()], batch_first, -1, "left"
            ),
            rnn.unpad_sequence(padded, library.tensor([3, 2, 2]), batch_first),
            rnn.unpack_sequence(rnn.pack_sequence(parts[::-1], enforce_sorted=False)),
            rnn.pad_packed_sequence(packed.double(), batch_first),
        )

    agree(story)


def test_packed_sequence_moves_and_pickles():
    packed = pack_sequence([rushlight.ones(1), rushlight.ones(2)], enforce_sorted=False)
    moved = packed.to("meta")
    assert (moved.data.is_meta, moved.sorted_indices.is_meta) == (True, True)
    assert moved.batch_sizes is packed.batch_sizes
    assert packed.cpu() is packed
    restored = pickle.loads(pickle.dumps(packed))
    assert type(restored) is PackedSequence
    assert restored.unsorted_indices.tolist() == [1, 0]


def test_a_length_beyond_the_sequence_is_refused():
    with pytest.raises(RuntimeError, match="from 1 to 3"):
        pack_padded_sequence(rushlight.ones(3, 2), [4, 2])


@pytest.mark.parametrize(
    "story",
    [
        lambda t: t.nn.GRU(2, 0),
        lambda t: t.nn.GRU(2.0, 3),
        lambda t: t.nn.GRU(2, 3, proj_size=1),
        lambda t: t.nn.LSTM(2, 3, proj_size=3),
        lambda t: t.nn.LSTM(2, 3, dropout=2),
        lambda t: t.nn.RNN(2, 3, nonlinearity="gelu"),
        lambda t: t.nn.GRU(2, 3)(t.ones(2)),
        lambda t: t.nn.GRU(2, 3)(t.ones(2, 1, 3)),
        lambda t: t.nn.GRU(2, 3)(t.ones(0, 1, 2)),
        lambda t: t.nn.GRU(2, 3)(t.ones(2, 2).double()),
        lambda t: t.nn.GRU(2, 3)(t.ones(2, 4, 2), t.ones(1, 1, 3)),
        lambda t: t.nn.GRUCell(2, 3)(t.ones(2, 2), t.ones(1, 3)),
        lambda t: t.nn.LSTMCell(2, 3)(t.ones(2, 2, 2)),
        lambda t: t.nn.utils.rnn.pack_padded_sequence(t.ones(3, 2), [1, 2]),
        lambda t: t.nn.utils.rnn.pack_padded_sequence(t.ones(3, 2), [2, 0]),
        lambda t: t.nn.utils.rnn.pad_sequence([]),
        lambda t: t.nn.utils.rnn.pad_sequence([t.ones(2, 2), t.ones(1, 3)]),
    ],
)
def test_refusals(both_refuse, story):
    both_refuse(story)
