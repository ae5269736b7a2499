"""More of `nn.functional`: attention, dropout, bags, distances, rarer activations and losses."""

from tests.samples import table
from tests.samples.functional import LABELS, MATRIX, ROWS, WIDE, add, probabilities
from tests.samples.table import T, case, given, index, positive

ANY_LAYOUT = {"has_strides": False, "dtypes": WIDE}
RANDOM = {"is_random": True, **ANY_LAYOUT}

# Activations

add("hardshrink softshrink", case(MATRIX, 1.0), has_strides=False)
add("hardswish", case(T(2, 3, low=-5, high=5)))
add("tanhshrink rrelu rrelu_ selu_ celu_", case(MATRIX), has_strides=False)
add("threshold threshold_", case(MATRIX, 0.5, -2.0))
add("softmin", case(MATRIX, 1))
add(
    "rrelu",
    case(MATRIX, 0.1, 0.5, True),
    prepare=lambda x, *rest: (x.contiguous(), *rest),
    **RANDOM,
)
add("gumbel_softmax", case(MATRIX, 0.5), case(MATRIX, hard=True, dim=0), **RANDOM)

# Layers

add("dropout1d", case(MATRIX), **RANDOM)
add("dropout2d dropout3d", case(T(3, 2, 1, 2)), **RANDOM)
add("alpha_dropout feature_alpha_dropout", case(T(2, 3, 2), 0.4, True), **RANDOM)
add("bilinear", case(T(2, 2), MATRIX, T(2, 2, 3), T(2)), **ANY_LAYOUT)
add("cosine_similarity pairwise_distance", case(MATRIX, T(1, 3)), **ANY_LAYOUT)
add("pdist", case(T(3, 2)), **ANY_LAYOUT)
add(
    "embedding_bag",
    case(ROWS, T(4, 2), padding_idx=0),
    case(index([2, 0, 1, 2]), T(3, 2), index([0, 3, 3]), mode="max"),
    **ANY_LAYOUT,
)
add(
    "scaled_dot_product_attention",
    case(T(2, 2, 2), T(1, 3, 2), T(1, 3, 1), is_causal=True, enable_gqa=True),
    case(T(2, 2), T(2, 2), T(2, 1), given([[True, True], [False, False]], "bool")),
    **ANY_LAYOUT,
)
SMALL = {"low": -1, "high": 1}
add(
    "multi_head_attention_forward",
    case(
        *(T(2, 2), MATRIX, MATRIX, 2, 2, T(6, 2, **SMALL), None, None, None, True, 0.0),
        *(T(2, 2), None),
        key_padding_mask=given([False, True, False], "bool"),
    ),
    prepare=lambda *args: (*(each.transpose(0, 1) for each in args[:3]), *args[3:]),
    **ANY_LAYOUT,
)

# Losses

SIGNS = index([1, -1])
add(
    "soft_margin_loss hinge_embedding_loss",
    case(T(3, 2), index([[1, -1], [-1, 1], [1, 1]])),
    **ANY_LAYOUT,
)
add("margin_ranking_loss", case(T(2), T(2), SIGNS, 4.0), **ANY_LAYOUT)
add("cosine_embedding_loss", case(MATRIX, MATRIX, SIGNS, -0.9), **ANY_LAYOUT)
add("multi_margin_loss", case(MATRIX, LABELS, 2, reduction="none"), **ANY_LAYOUT)
add("multilabel_margin_loss", case(MATRIX, index([[2, 0, -1], [1, -1, 2]])), **ANY_LAYOUT)
add("multilabel_soft_margin_loss", case(MATRIX, probabilities(2, 3)), **ANY_LAYOUT)
add(
    "triplet_margin_loss triplet_margin_with_distance_loss",
    case(MATRIX, MATRIX, MATRIX, margin=3.0, swap=True),
    **ANY_LAYOUT,
)
add("poisson_nll_loss", case(MATRIX, positive(2, 3), full=True), **ANY_LAYOUT)
add("gaussian_nll_loss", case(MATRIX, MATRIX, positive(2), full=True), **ANY_LAYOUT)
add("linear_cross_entropy", case(T(2, 2), T(3, 2), LABELS, linear_bias=T(3)), **ANY_LAYOUT)
add(
    "ctc_loss",
    case(T(3, 2, 3), index([[1, 1], [2, 0]]), index([3, 2]), index([2, 1])),
    prepare=lambda logits, *others: (logits.log_softmax(-1), *others),
    **ANY_LAYOUT,
)

# The spellings at the top level

VECTOR = T(3)
table.add("celu celu_ selu selu_ rrelu rrelu_ hardshrink", case(VECTOR), **ANY_LAYOUT)
table.add("threshold threshold_", case(VECTOR, 0.5, -2.0), **ANY_LAYOUT)
table.add("prelu", case(VECTOR, T(1)), **ANY_LAYOUT)
table.add("bilinear", case(T(2), VECTOR, T(1, 2, 3)), **ANY_LAYOUT)
table.add("cosine_similarity pairwise_distance", case(MATRIX, MATRIX), **ANY_LAYOUT)
table.add(
    "dropout dropout_ feature_dropout alpha_dropout feature_alpha_dropout",
    case(MATRIX, 0.4, True),
    **RANDOM,
)
table.add("embedding", case(T(3, 2), LABELS), **ANY_LAYOUT)
table.add("embedding_bag", case(T(3, 2), LABELS, index([0]), False, 1), **ANY_LAYOUT)
STATE = T(1, 1, **SMALL)
table.add(
    "rnn_tanh_cell rnn_relu_cell", case(T(1, 2), STATE, T(1, 2, **SMALL), STATE), **ANY_LAYOUT
)
table.add("gru_cell", case(STATE, STATE, T(3, 1), T(3, 1)), **ANY_LAYOUT)
table.add("lstm_cell", case(STATE, [STATE, STATE], T(4, 1), T(4, 1)), **ANY_LAYOUT)
