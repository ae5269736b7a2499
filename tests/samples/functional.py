"""The functions of `nn.functional`: activations, layers, losses, convolution and pooling."""

from tests.samples import table
from tests.samples.table import FLOATS, INF, NAN, Named, T, case, given, index, only, positive

WIDE = only("float32", "float64")


def add(names, *cases, dtypes=FLOATS, **traits):
    names = " ".join(f"nn.functional.{name}" for name in names.split())
    table.add(names, *cases, dtypes=dtypes, **traits)


def on_a_copy(input, *others):
    return input.clone(), *others


def probabilities(*shape):
    return T(*shape, low=0.1, high=0.9)


# Activations

MATRIX, CUBE = T(2, 3), T(2, 3, 4)
ANY_RANK = case(MATRIX), case(T()), case(T(0, 2))
OVERWRITING = "relu relu6 hardtanh hardsigmoid leaky_relu elu selu celu silu mish"
add(OVERWRITING + " sigmoid tanh softplus softsign", *ANY_RANK)
add("gelu logsigmoid", *ANY_RANK, has_strides=False)
add(OVERWRITING, case(MATRIX, inplace=True), prepare=on_a_copy)
add("relu_ hardtanh_ leaky_relu_ elu_", case(MATRIX))
add("relu relu6 hardtanh", case(given([-1, 0, 1, 6])))
add("hardtanh hardtanh_", case(MATRIX, -2.0, 0.5))
add("leaky_relu leaky_relu_ elu elu_ celu", case(MATRIX, 0.5))
add("gelu", case(MATRIX, approximate="tanh"), has_strides=False)
add("softplus", case(MATRIX, 2.0, 3.0))
add("prelu", case(CUBE, T(3)), case(MATRIX, T(1)), case(T(), T()))
add("glu", case(CUBE), case(MATRIX, 0), has_strides=False)
add("softmax log_softmax", case(CUBE, 1), case(MATRIX, dim=-1, dtype=Named("float64")))

# Layers

ROWS = index([[2, 0], [2, 3]])
add("linear", case(CUBE, T(2, 4), T(2)), case(T(3), MATRIX), case(MATRIX, T(3)))
add("linear", case(MATRIX, T(4, 3), T(4)), dtypes=only("int64", "complex"))
add(
    "embedding",
    case(ROWS, T(4, 3)),
    case(index(1), MATRIX),
    case(ROWS, T(4, 3), padding_idx=-2),
)
add("one_hot", case(ROWS, 5), case(index(0), 2))
add("one_hot", case(ROWS), reads_values=True)
add("dropout", case(CUBE), case(MATRIX, 0.25), is_random=True, has_strides=False, dtypes=WIDE)
add("dropout", case(MATRIX, training=False), case(MATRIX, 1.0))
add("normalize", case(MATRIX), case(CUBE, 1, -1), has_strides=False)
# In float16 PyTorch rounds `eps` to 0, and gives NaN.
add("normalize", case(given([0, 0]), dim=0), dtypes=only("bfloat16", "32", "64", "128"))
add(
    "layer_norm",
    case(CUBE, (4,), T(4), T(4)),
    case(CUBE, [3, 4], eps=0.1),
    has_strides=False,
)


def with_statistics(input, mean, variance, *others):
    """Running statistics take no gradient, so they are made from integers."""
    return input, input.new_zeros(3).add(mean), input.new_zeros(3).add(variance), *others


add("batch_norm", case(CUBE, None, None, T(3), T(3), True), has_strides=False)
add(
    "batch_norm",
    case(CUBE, index([1, 0, -1]), index([1, 2, 3]), T(3), T(3)),
    case(T(4, 3), index([1, 0, -1]), index([1, 2, 3]), training=True),
    prepare=with_statistics,
    has_strides=False,
)

# Losses

LABELS, CHANCES = index([2, 0]), probabilities(2, 3)
for reduction in ("mean", "sum", "none"):
    add("mse_loss l1_loss smooth_l1_loss huber_loss", case(MATRIX, MATRIX, reduction=reduction))
    add("binary_cross_entropy", case(CHANCES, CHANCES, reduction=reduction), has_strides=False)
    add("binary_cross_entropy_with_logits", case(MATRIX, CHANCES, reduction=reduction))
    add("nll_loss cross_entropy", case(MATRIX, LABELS, reduction=reduction))
add("mse_loss l1_loss smooth_l1_loss huber_loss", case(T(), T()))
add("mse_loss l1_loss huber_loss", case(MATRIX, MATRIX, weight=positive(2, 3)))
add("smooth_l1_loss", case(MATRIX, MATRIX, beta=2.0))
add("huber_loss", case(MATRIX, MATRIX, delta=2.0))
add("binary_cross_entropy binary_cross_entropy_with_logits", case(probabilities(), probabilities()))
add(
    "kl_div",
    case(MATRIX, CHANCES, reduction="batchmean"),
    case(T(), probabilities(), reduction="sum"),
)
add("kl_div", case(MATRIX, T(2, 3, high=0), reduction="none", log_target=True))
add(
    "nll_loss cross_entropy",
    case(T(3), index(1)),
    case(MATRIX, LABELS, ignore_index=0),
    case(T(2, 4, 2), ROWS),
)
add("cross_entropy", case(MATRIX, CHANCES), case(MATRIX, LABELS, label_smoothing=0.2))


def with_weights(input, target, weight):
    """PyTorch has no derivative by these weights, so they are made from integers."""
    return input, target, weight.to(input.dtype)


add("nll_loss cross_entropy", case(MATRIX, LABELS, index([1, 2, 3])), prepare=with_weights)
add(
    "binary_cross_entropy binary_cross_entropy_with_logits",
    case(CHANCES, CHANCES, index([1, 2, 3])),
    prepare=with_weights,
)

# Convolution and pooling. PyTorch's layout here depends on the kernel that it picks.

SLIDING = {"has_strides": False, "dtypes": only("int64", "float32", "float64", "complex")}
add(
    "conv1d",
    case(T(2, 2, 5), T(3, 2, 2), T(3)),
    case(T(4, 7), T(6, 2, 2), None, 2, 3, 2, 2),
    case(T(1, 2, 4), T(2, 1, 4), padding="same", groups=2),
    case(T(2, 1, 3), T(1, 1, 3), padding="valid"),
    case(T(0, 2, 4), T(3, 2, 2)),
    **SLIDING,
)
add(
    "conv2d",
    case(T(2, 2, 3, 4), T(2, 2, 2, 3), T(2)),
    case(T(1, 4, 4, 5), T(2, 2, 2, 2), stride=(1, 2), padding=(0, 1), dilation=(2, 1), groups=2),
    case(T(2, 2, 2), T(3, 2, 1, 1)),
    **SLIDING,
)
add("conv3d", case(T(2, 2, 2, 3, 2), T(2, 1, 2, 2, 1), T(2), 2, 1, groups=2), **SLIDING)
add(
    "conv_transpose1d",
    case(T(2, 2, 3), T(2, 3, 2), T(3)),
    case(T(4, 3), T(4, 1, 3), None, 3, 2, 2, 2, 2),
    case(T(1, 1, 3), T(1, 2, 2), output_padding=1, dilation=2),
    **SLIDING,
)
add(
    "conv_transpose2d",
    case(T(2, 2, 2, 3), T(2, 2, 3, 2), T(4), (2, 1), (1, 0), (1, 0), 2),
    **SLIDING,
)
add("conv_transpose3d", case(T(1, 2, 2, 1, 2), T(2, 1, 2, 2, 1), stride=2), **SLIDING)

TIES = given([[[1, 3, 3], [3, 0, 3], [2, 2, 1]]])
add(
    "max_pool1d",
    case(T(2, 2, 5), 2),
    case(T(2, 8), 3, 2, 1, 2, True, True),
    case(TIES, 2, 1, return_indices=True),
    case(given([[-INF, -INF, 1.0, NAN]]), 2, 1, 1, return_indices=True),
    has_strides=False,
)
add(
    "max_pool2d",
    case(T(2, 2, 4, 5), 2),
    case(T(1, 5, 6), (3, 2), (2, 1), 1, (1, 2), ceil_mode=True, return_indices=True),
    case(TIES, 2, stride=1, return_indices=True),
    case(T(0, 2, 2, 2), 2),
    has_strides=False,
    dtypes=only("int", "float"),
)
add(
    "max_pool3d",
    case(T(1, 2, 3, 2, 4), 2, padding=(1, 0, 0), return_indices=True),
    case(T(1, 3, 3, 3), 2, ceil_mode=True),
    has_strides=False,
)
