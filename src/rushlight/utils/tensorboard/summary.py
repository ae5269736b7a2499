"""One function for each kind of value, which gives TensorBoard's `Summary` message for it."""

import io
import json
import warnings
import wave
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary, SummaryMetadata
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.custom_scalar.metadata import CONFIG_SUMMARY_TAG
from tensorboard.plugins.hparams import api_pb2
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.plugins.mesh import metadata as mesh_metadata
from tensorboard.plugins.mesh.plugin_data_pb2 import MeshPluginData
from tensorboard.plugins.pr_curve.plugin_data_pb2 import PrCurvePluginData
from tensorboard.util.tensor_util import make_tensor_proto

from rushlight._tensor import Tensor
from rushlight.utils.tensorboard import _images
from rushlight.utils.tensorboard._convert_np import Loggable, make_np

HParam = bool | int | float | str | Tensor | None
# By category and then by title: ("Multiline", tags) or ("Margin", [value, lower, upper]).
Layout = Mapping[str, Mapping[str, Sequence[Sequence[str]]]]

_MOST_THRESHOLDS = 127


def _for_plugin(plugin: str, tag: str, values: object, content: bytes = b"") -> Summary:
    metadata = SummaryMetadata(plugin_data={"plugin_name": plugin, "content": content})
    return Summary(value=[{"tag": tag, "metadata": metadata, "tensor": make_tensor_proto(values)}])


def scalar(
    name: str,
    tensor: Loggable,
    collections: None = None,
    new_style: bool = False,
    double_precision: bool = False,
) -> Summary:
    array = make_np(tensor)
    if array.size != 1:
        raise ValueError(f"the scalar {name!r} must have one element, but has shape {array.shape}")
    value = float(array.item())
    if new_style:
        return _for_plugin("scalars", name, np.array(value, "d" if double_precision else "f"))
    return Summary(value=[{"tag": name, "simple_value": value}])


def tensor_proto(tag: str, tensor: Loggable) -> Summary:
    return _for_plugin("tensor", tag, make_np(tensor))


def text(tag: str, text: str) -> Summary:
    return _for_plugin("text", f"{tag}/text_summary", [text.encode()])


def histogram_raw(
    name: str,
    min: float,
    max: float,
    num: float,
    sum: float,
    sum_squares: float,
    bucket_limits: Loggable,
    bucket_counts: Loggable,
) -> Summary:
    limits, counts = make_np(bucket_limits).tolist(), make_np(bucket_counts).tolist()
    if len(limits) != len(counts):
        raise ValueError(f"there are {len(limits)} bucket_limits but {len(counts)} bucket_counts")
    totals = {"min": min, "max": max, "num": num, "sum": sum, "sum_squares": sum_squares}
    found = HistogramProto(
        bucket_limit=limits, bucket=counts, **{key: float(x) for key, x in totals.items()}
    )
    return Summary(value=[{"tag": name, "histo": found}])


def histogram(
    name: str, values: Loggable, bins: int | str | Sequence[float], max_bins: int | None = None
) -> Summary:
    """`bins` is as for NumPy. Empty buckets at both ends are left out."""
    array = make_np(values).astype(np.float64).ravel()
    counts, edges = np.histogram(array, bins)
    if max_bins is not None and len(counts) > max_bins:
        starts = np.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = np.add.reduceat(counts, starts), np.append(edges[starts], edges[-1])
    if not (filled := np.flatnonzero(counts)).size:
        raise ValueError(f"the histogram {name!r} has no value that falls in a bucket")
    first, end = filled[0], filled[-1] + 1
    # A bucket has only its upper limit, so an empty one in front gives the lowest edge.
    buckets = edges[first : end + 1], np.append(0, counts[first:end])
    totals = array.min(), array.max(), array.size, array.sum(), float(array @ array)
    return histogram_raw(name, *totals, *buckets)


def _picture(tag: str, picture: Image.Image, encoded: bytes) -> Summary:
    found = Summary.Image(
        height=picture.height,
        width=picture.width,
        colorspace=len(picture.getbands()),
        encoded_image_string=encoded,
    )
    return Summary(value=[{"tag": tag, "image": found}])


def image(tag: str, tensor: Loggable, rescale: float = 1, dataformats: str = "NCHW") -> Summary:
    return image_boxes(tag, tensor, np.empty((0, 4)), rescale, dataformats)


def image_boxes(
    tag: str,
    tensor_image: Loggable,
    tensor_boxes: Loggable,
    rescale: float = 1,
    dataformats: str = "CHW",
    labels: Sequence[str] | None = None,
) -> Summary:
    picture = _images.tiled(_images.as_batch(tensor_image, dataformats))
    _images.draw_boxes(picture, make_np(tensor_boxes), labels)
    picture = _images.rescaled(picture, rescale)
    return _picture(tag, picture, _images.png(picture))


def video(tag: str, tensor: Loggable, fps: float = 4) -> Summary:
    """Clips with the axes NTCHW, side by side in one GIF."""
    clips = make_np(tensor)
    if clips.ndim != 5:
        raise ValueError(f"a video has the axes NTCHW, but {tag!r} has shape {clips.shape}")
    frames = [_images.tiled(_images.as_batch(each, "NCHW")) for each in clips.swapaxes(0, 1)]
    return _picture(tag, frames[0], _images.gif(frames, fps))


def audio(tag: str, tensor: Loggable, sample_rate: int = 44100) -> Summary:
    samples = make_np(tensor).squeeze()
    if samples.ndim != 1:
        raise ValueError(f"the sound {tag!r} must have one channel, but has shape {samples.shape}")
    if np.abs(samples).max() > 1:
        warnings.warn(f"the sound {tag!r} is clipped to amplitudes from -1 to 1", stacklevel=3)
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, sample_rate, len(samples), "NONE", ""))
        sound.writeframes((samples.clip(-1, 1) * np.float32(2**15 - 1)).astype(np.int16).tobytes())
    found = Summary.Audio(
        sample_rate=sample_rate,
        num_channels=1,
        length_frames=len(samples),
        encoded_audio_string=file.getvalue(),
        content_type="audio/wav",
    )
    return Summary(value=[{"tag": tag, "audio": found}])


def pr_curve_raw(
    tag: str,
    tp: Loggable,
    fp: Loggable,
    tn: Loggable,
    fn: Loggable,
    precision: Loggable,
    recall: Loggable,
    num_thresholds: int = _MOST_THRESHOLDS,
    weights: Loggable | None = None,
) -> Summary:
    if weights is not None:
        raise ValueError("weights cannot be applied to counts; weigh the counts themselves")
    rows = np.array([make_np(each) for each in (tp, fp, tn, fn, precision, recall)], np.float32)
    content = PrCurvePluginData(num_thresholds=min(num_thresholds, _MOST_THRESHOLDS))
    return _for_plugin("pr_curves", tag, rows, content.SerializeToString())


def pr_curve(
    tag: str,
    labels: Loggable,
    predictions: Loggable,
    num_thresholds: int = _MOST_THRESHOLDS,
    weights: Loggable | None = None,
) -> Summary:
    """Precision and recall at thresholds that are evenly spaced from 0 to 1."""
    count = min(num_thresholds, _MOST_THRESHOLDS)
    highest_passed = np.floor(make_np(predictions) * (count - 1))
    truth, scale = make_np(labels).astype(float), 1 if weights is None else make_np(weights)

    def passing(share: np.ndarray) -> np.ndarray:
        counts, _ = np.histogram(highest_passed, np.arange(count + 1), weights=share * scale)
        return counts[::-1].cumsum()[::-1]

    tp, fp = passing(truth), passing(1 - truth)
    precision, recall = (tp / np.maximum(total, 1e-7) for total in (tp + fp, tp[0]))
    return pr_curve_raw(tag, tp, fp, fp[0] - fp, tp[0] - tp, precision, recall, count)


def mesh(
    tag: str,
    vertices: Loggable,
    colors: Loggable | None,
    faces: Loggable | None,
    config_dict: Mapping[str, object] | None,
    display_name: str | None = None,
    description: str | None = None,
) -> Summary:
    given = {"VERTEX": vertices, "FACE": faces, "COLOR": colors}
    parts = {kind: make_np(part) for kind, part in given.items() if part is not None}
    numbers = {kind: MeshPluginData.ContentType.Value(kind) for kind in parts}
    components = mesh_metadata.get_components_bitmask(numbers.values())
    config = json.dumps(config_dict or {}, sort_keys=True)
    found = Summary()
    for kind, part in parts.items():
        metadata = mesh_metadata.create_summary_metadata(
            tag, display_name, numbers[kind], components, part.shape, description, config
        )
        tensor = make_tensor_proto(part.astype(np.float32))
        found.value.add(tag=f"{tag}_{kind}", metadata=metadata, tensor=tensor)
    return found


def custom_scalars(layout: Layout) -> Summary:
    found = layout_pb2.Layout()
    for name, charts in layout.items():
        category = found.category.add(title=name)
        for title, (kind, tags) in charts.items():
            chart = category.chart.add(title=title)
            if kind != "Margin":
                chart.multiline.tag.extend(tags)
            elif len(tags) == 3:
                chart.margin.series.add(value=tags[0], lower=tags[1], upper=tags[2])
            else:
                raise ValueError(f"the chart {title!r} needs 3 tags: a value and its two margins")
    return _for_plugin("custom_scalars", CONFIG_SUMMARY_TAG, found.SerializeToString())


def hparams(
    hparam_dict: Mapping[str, HParam],
    metric_dict: Mapping[str, object],
    hparam_domain_discrete: Mapping[str, Sequence[HParam]] | None = None,
) -> tuple[Summary, Summary, Summary]:
    """The summaries of an experiment, of the start of its run, and of the end."""
    if not (isinstance(hparam_dict, Mapping) and isinstance(metric_dict, Mapping)):
        raise TypeError("hparam_dict and metric_dict must be dictionaries")
    about, start, end = (HParamsPluginData() for _ in range(3))
    about.experiment.SetInParent()
    start.session_start_info.SetInParent()
    end.session_end_info.status = api_pb2.STATUS_SUCCESS
    for name, value in hparam_dict.items():
        if value is None:
            continue
        info = about.experiment.hparam_infos.add(name=name)
        if isinstance(value, str):
            info.type = api_pb2.DATA_TYPE_STRING
            start.session_start_info.hparams[name].string_value = value
        elif isinstance(value, int | float | np.number | Tensor):
            info.type = api_pb2.DATA_TYPE_FLOAT64
            start.session_start_info.hparams[name].number_value = make_np(value).item()
        else:
            raise ValueError(
                f"the hyperparameter {name!r} is a {type(value).__name__}, but must be a number, "
                "a bool, a string or a tensor"
            )
        for choice in (hparam_domain_discrete or {}).get(name, ()):
            info.domain_discrete.append(choice if isinstance(choice, str) else float(choice or 0))
    for name in metric_dict:
        about.experiment.metric_infos.add(name={"tag": name})

    def summary(tag: str, data: HParamsPluginData) -> Summary:
        metadata = hparams_metadata.create_summary_metadata(data)
        return Summary(value=[{"tag": tag, "metadata": metadata}])

    return (
        summary(hparams_metadata.EXPERIMENT_TAG, about),
        summary(hparams_metadata.SESSION_START_INFO_TAG, start),
        summary(hparams_metadata.SESSION_END_INFO_TAG, end),
    )
