"""Padding, pooling, resizing, sampling and the norms, in `nn.functional` and at the top level."""

from tests.samples import table
from tests.samples.table import T, case, given, index, not_operators, only

WIDE = only("float32", "float64")
EXACT = only("int64", "float32", "float64", "complex128")
LINE, IMAGE, VOLUME = T(2, 2, 5), T(1, 2, 3, 4), T(1, 1, 2, 3, 2)


def add(names, *cases, dtypes=WIDE, prefix="nn.functional.", **traits):
    """PyTorch's layout here depends on the kernel that it picks."""
    names = " ".join(prefix + name for name in names.split())
    table.add(names, *cases, dtypes=dtypes, has_strides=False, **traits)


def top_level(names, *cases, **traits):
    add(names, *cases, prefix="", **traits)


def contiguous(*arguments):
    """For the kernels of PyTorch that take no other layout."""
    return [each.contiguous() if hasattr(each, "contiguous") else each for each in arguments]


not_operators(
    """nn.functional.handle_torch_function nn.functional.has_torch_function
    nn.functional.has_torch_function_unary nn.functional.has_torch_function_variadic"""
)

add(
    "pad",
    case(T(2, 3), (1, -1, 0, 2), value=2),
    case(IMAGE, (2, -3, 1, 2), "reflect"),
    case(T(2, 3), (3, 1), "circular"),
    case(T(1, 2, 2), (3, 0, -1, 1), "replicate"),
    dtypes=EXACT,
)

# Pooling

add("avg_pool1d", case(LINE, 3, 2, 1, True, False), dtypes=only("int64", "float32", "float64"))
add("avg_pool2d", case(IMAGE, 2), case(T(1, 4, 5), (3, 2), 2, (1, 0), ceil_mode=True))
add("avg_pool3d", case(VOLUME, 2, 1, divisor_override=3))
add("lp_pool1d", case(LINE, 2, 2, ceil_mode=True))
add("lp_pool2d", case(T(1, 3, 3, low=0.5), 1.5, 2, 1))
add("lp_pool3d", case(VOLUME, 4, (1, 2, 2)))
add("adaptive_avg_pool1d adaptive_max_pool1d adaptive_max_pool1d_with_indices", case(LINE, 3))
add("adaptive_avg_pool2d", case(IMAGE, 1), case(IMAGE, (5, None)))
add("adaptive_max_pool2d", case(IMAGE, (1, 2)), case(given([[[1, 3, 3], [3, 0, 3]]]), (1, 2), True))
add("adaptive_max_pool2d_with_indices", case(IMAGE, (2, 3)))
add("adaptive_avg_pool3d adaptive_max_pool3d adaptive_max_pool3d_with_indices", case(VOLUME, 2))
add("max_pool1d_with_indices", case(LINE, 2))
add("max_pool2d_with_indices", case(IMAGE, 2))
add("max_pool3d_with_indices", case(VOLUME, 2))
add("max_unpool1d", case(T(2, 2), index([[1, 2], [0, 4]]), 2, output_size=[5]))
add("max_unpool2d", case(T(1, 1, 2), index([[[4, 3]]]), 2))
add("max_unpool3d", case(T(1, 1, 1, 1, 2), index([[[[[5, 2]]]]]), (1, 2, 2)))


def with_draws(input, kernel_size, output_size, draws):
    """The draws take no gradient, so they are made from integers."""
    return input, kernel_size, output_size, None, True, input.new_zeros(()).add(draws) / 7


add(
    "fractional_max_pool2d fractional_max_pool2d_with_indices",
    case(T(1, 2, 5, 6), (1, 2), (3, 4), index([[[1, 5], [6, 2]]])),
    prepare=with_draws,
)
add(
    "fractional_max_pool3d fractional_max_pool3d_with_indices",
    case(T(1, 5, 2, 5), (1, 1, 2), (4, 1, 3), index([[[1, 3, 5]]])),
    prepare=with_draws,
)

# Rearranging and resizing

add("unfold", case(IMAGE, 2), case(T(2, 3, 3), (1, 2), 2, 1, (2, 1)))
add("fold", case(T(1, 8, 6), (3, 4), 2), case(T(2, 9), 3, (1, 2), 2, 1, (2, 1)))
add("pixel_shuffle", case(T(2, 4, 1, 2), 2), dtypes=EXACT)
add("pixel_unshuffle", case(T(2, 2, 4), 2), dtypes=EXACT)
add("channel_shuffle native_channel_shuffle", case(T(1, 6, 2), 2))
add("conv_tbc", case(T(3, 2, 2), T(2, 2, 3), T(3), 1), prepare=contiguous)
add(
    "interpolate",
    case(LINE, scale_factor=1.7),
    case(IMAGE, (5, 3), mode="bicubic"),
    case(IMAGE, (2, 3), mode="bilinear", antialias=True),
)
add("upsample", case(VOLUME, (3, 2, 2), mode="trilinear"))
add("upsample_nearest upsample_bilinear", case(IMAGE, (4, 2)))

GRID = T(2, 1, 3, 2, low=-1.5, high=1.5)
add(
    "grid_sample",
    case(T(2, 2, 2, 3), GRID, align_corners=False),
    case(T(2, 1, 3, 3), GRID, "bicubic", "reflection", True),
    case(VOLUME, T(1, 1, 2, 2, 3, low=-1.5, high=1.5), "nearest", "border", False),
)
add("affine_grid", case(T(2, 2, 3), (2, 1, 2, 3), False), case(T(1, 3, 4), (1, 1, 2, 2, 3), True))

# Norms


def with_statistics(input, mean, variance, *others):
    """Running statistics take no gradient, so they are made from integers."""
    return input, input.new_zeros(2).add(mean), input.new_zeros(2).add(variance), *others


add("group_norm", case(T(2, 4, 2), 2, T(4), T(4)))
add("instance_norm", case(LINE, index([1, 0]), index([1, 2]), T(2), T(2)), prepare=with_statistics)
add("rms_norm", case(LINE, (5,), T(5)), case(T(2, 3), (2, 3), eps=0.1))
add("local_response_norm", case(T(1, 4, 2), 2, 0.5))

# The top level. Its other spellings are in tests/nn/test_top_level.py.

top_level("native_layer_norm", case(T(2, 3), (3,), T(3), None, 1e-5))
top_level("native_group_norm", case(T(2, 4, 2), None, T(4), 2, 4, 2, 2, 1e-5), prepare=contiguous)
top_level("native_batch_norm", case(LINE, T(2), T(2), None, None, True, 0.1, 1e-5))
