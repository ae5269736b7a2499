"""The layers' functions as the top level spells them, against PyTorch."""

import pytest

import rushlight
from rushlight.nn import _top_level

LINE, IMAGE, VOLUME, CHANNELS = (2, 2, 5), (1, 2, 4, 4), (1, 2, 3, 3, 3), (2,)
NORM = [LINE, CHANNELS, CHANNELS, CHANNELS, CHANNELS]

# The shapes of the tensors, and then the other arguments.
CALLS = [
    ("adaptive_avg_pool1d", [LINE], 2),
    ("adaptive_max_pool1d", [LINE], 2),
    ("affine_grid_generator", [(1, 2, 3)], IMAGE, False),
    ("avg_pool1d", [LINE], 2),
    ("batch_norm", NORM, True, 0.2, 1e-3, False),
    ("channel_shuffle", [(1, 4, 2)], 2),
    ("conv1d", [LINE, (1, 2, 2)]),
    ("conv2d", [IMAGE, (1, 2, 2, 2)]),
    ("conv3d", [VOLUME, (1, 2, 2, 2, 2)]),
    ("conv_tbc", [LINE, (1, 5, 2), CHANNELS]),
    ("conv_transpose1d", [LINE, (2, 1, 2)]),
    ("conv_transpose2d", [IMAGE, (2, 1, 2, 2)]),
    ("conv_transpose3d", [VOLUME, (2, 1, 2, 2, 2)]),
    ("convolution", [LINE, (2, 1, 2), CHANNELS], [2], [1], [1], False, [0], 2),
    ("convolution", [IMAGE, (2, 1, 2, 2)], None, [2, 3], [1, 0], [1, 2], True, [1, 2], 1),
    ("grid_sampler", [IMAGE, (1, 2, 2, 2)], 1, 0, False),
    ("grid_sampler_2d", [IMAGE, (1, 2, 2, 2)], 2, 1, False),
    ("grid_sampler_3d", [VOLUME, (1, 2, 2, 2, 3)], 0, 2, True),
    ("group_norm", [LINE], 1),
    ("instance_norm", NORM, True, 0.2, 1e-3, False),
    ("instance_norm", NORM, False, 0.2, 1e-3, False),
    ("layer_norm", [LINE], (5,)),
    ("max_pool1d", [LINE], 2),
    ("max_pool1d_with_indices", [LINE], 2),
    ("max_pool2d", [IMAGE], 3, 2, 1),
    ("max_pool3d", [VOLUME], 2, [], 0, 1, True),
    ("batch_norm_update_stats", [LINE], None, None, 0.2),
    ("native_batch_norm", NORM, False, 0.2, 1e-3),
    ("native_channel_shuffle", [(1, 4, 2)], 2),
    ("native_group_norm", [LINE, CHANNELS, CHANNELS], 2, 2, 5, 2, 1e-3),
    ("native_layer_norm", [LINE], (2, 5), None, None, 1e-3),
    ("pixel_shuffle", [(4, 1, 2)], 2),
    ("pixel_unshuffle", [IMAGE], 2),
    ("rms_norm", [LINE], (5,)),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_spelling(agree, call):
    name, shapes, *others = call

    def story(library):
        tensors = [library.rand(shape, dtype=library.float64) for shape in shapes]
        return getattr(library, name)(*tensors, *others), tensors

    agree(story)


def test_every_spelling_is_called():
    assert {name for name, *_ in CALLS} == set(_top_level.__all__)


def test_handlers_see_one_function_under_both_names():
    assert rushlight.conv2d is rushlight.nn.functional.conv2d
