"""Arrays as pictures."""

import io
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from rushlight.utils.tensorboard._convert_np import Loggable, make_np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_IMAGES_IN_A_ROW = 8


def as_batch(images: Loggable, dataformats: str) -> np.ndarray:
    """Bytes with the axes NHWC. Values that are not bytes yet run from 0 to 1."""
    array, axes = make_np(images), dataformats.upper()
    is_valid = len(set(axes)) == len(axes) and set("HW") <= set(axes) <= set("NHWC")
    if not is_valid or len(axes) != array.ndim:
        raise ValueError(
            f"dataformats must name each axis of the shape {array.shape} once, with H, W and "
            f"optionally N and C, but it is {dataformats!r}"
        )
    absent = "".join(axis for axis in "NC" if axis not in axes)
    array = array.reshape(array.shape + (1,) * len(absent))
    array = array.transpose([(axes + absent).index(axis) for axis in "NHWC"])
    if not 1 <= (channels := np.size(array, -1)) <= 4:
        raise ValueError(
            f"an image has 1 to 4 channels, but dataformats={dataformats!r} gives {channels}"
        )
    if array.dtype != np.uint8:
        array = (array.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
    return array.repeat(3, axis=-1) if channels == 1 else array


def tiled(batch: np.ndarray, columns: int = _IMAGES_IN_A_ROW) -> Image.Image:
    """The images of a batch side by side, in rows."""
    count, height, width, channels = batch.shape
    columns = min(columns, count)
    padded = np.pad(batch, [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    rows = padded.reshape(-1, columns, height, width, channels).swapaxes(1, 2)
    return Image.fromarray(rows.reshape(-1, columns * width, channels))


def tiled_square(batch: np.ndarray) -> Image.Image:
    side = math.ceil(math.sqrt(len(batch)))
    return tiled(np.pad(batch, [(0, side**2 - len(batch)), (0, 0), (0, 0), (0, 0)]), side)


def rescaled(picture: Image.Image, factor: float) -> Image.Image:
    size = int(picture.width * factor), int(picture.height * factor)
    return picture.resize(size, Image.Resampling.LANCZOS)


def draw_boxes(picture: Image.Image, boxes: np.ndarray, labels: Sequence[str] | None) -> None:
    """Each row of `boxes` is left, top, right and bottom."""
    if isinstance(labels, str):
        labels = [labels]
    if labels is not None and len(labels) != len(boxes):
        raise ValueError(f"there are {len(boxes)} boxes but {len(labels)} labels")
    pen = ImageDraw.Draw(picture)
    for index, (left, top, right, bottom) in enumerate(boxes.tolist()):
        corners = [(left, top), (left, bottom), (right, bottom), (right, top), (left, top)]
        pen.line(corners, fill="red", width=2)
        if labels is not None:
            pen.rectangle(pen.textbbox((left, top), labels[index]), fill="red")
            pen.text((left, top), labels[index], fill="black")


def png(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def gif(frames: Sequence[Image.Image], fps: float) -> bytes:
    file = io.BytesIO()
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=1e3 / fps, loop=0)
    return file.getvalue()


def rendered(figure: "Figure", close: bool) -> np.ndarray:
    """The pixels of a Matplotlib figure, with the axes HWC."""
    from matplotlib import pyplot
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    pixels, (width, height) = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    if close:
        pyplot.close(figure)
    return np.frombuffer(pixels, np.uint8).reshape(height, width, 4)[..., :3]
