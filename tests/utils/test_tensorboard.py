"""`SummaryWriter` writes the events that PyTorch's does."""

import io

import numpy as np
import pytest
import torch.utils.tensorboard
from matplotlib.figure import Figure
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.util.tensor_util import make_ndarray

import rushlight
from rushlight.utils.tensorboard import SummaryWriter


def drawn(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def plot():
    (figure := Figure(figsize=(1, 1))).add_subplot().plot([1, 3, 2])
    return figure


CALLS = {
    "scalar": lambda w, t: w.add_scalar("a b", t([1.5], requires_grad=True), t(3)),
    "bfloat16": lambda w, t: w.add_scalar("a", t(1.5).bfloat16()),
    "double": lambda w, t: w.add_scalar("a", 0.1, 1, new_style=True, double_precision=True),
    "scalars": lambda w, t: w.add_scalars("m/x", {"p": 1, "q": t(2.0)}, 2),
    "tensor": lambda w, t: w.add_tensor("t", t([[1.0, 2.0]])),
    "text": lambda w, t: w.add_text("t", "é *b*", 1),
    "histogram": lambda w, t: w.add_histogram("h", t([-1e19, -1, 0, 2, 2.5, 1e19])),
    "few_bins": lambda w, t: w.add_histogram("h", t([1.0, 2, 2.5, 5, 7]), bins=7, max_bins=3),
    "raw_histogram": lambda w, t: w.add_histogram_raw("h", 0, 1, 3, 2, 2, [0.5, 1], [1, 2]),
    "image": lambda w, t: w.add_image("i", t(drawn(3, 4, 5)) * 1.2),
    "gray": lambda w, t: w.add_image("i", t(drawn(4, 5) * 255).byte(), dataformats="WH"),
    "images": lambda w, t: w.add_images("i", t(drawn(11, 1, 4, 5))),
    "boxes": lambda w, t: w.add_image_with_boxes("i", t(drawn(3, 9, 9)), t([[1, 2, 6, 7]])),
    "figure": lambda w, t: w.add_figure("f", [plot(), plot()]),
    "audio": lambda w, t: w.add_audio("s", t(drawn(1, 9) - 0.5), sample_rate=8000),
    "curve": lambda w, t: w.add_pr_curve("c", t(drawn(50) > 0.4), t(drawn(60)[10:]), 1, 9),
    "mesh": lambda w, t: w.add_mesh("m", t(drawn(1, 3, 3)), faces=t([[[0, 1, 2]]])),
    "charts": lambda w, t: w.add_custom_scalars(
        {"A": {"c": ["Multiline", ["a", "b"]], "d": ["Margin", ["a", "b", "c"]]}}
    ),
    "hparams": lambda w, t: w.add_hparams(
        {"lr": 0.1, "s": "x", "b": True, "t": t([2.0]), "no": None},
        {"loss": 0.5},
        {"s": ["x", "y"], "lr": [0.1, 0.2]},
        run_name="first",
    ),
    "embedding": lambda w, t: w.add_embedding(
        t(drawn(3, 2)), [[1, "a"]] * 3, t(drawn(3, 3, 2, 2)), 4, "a/b", ["n", "name"]
    ),
}


def comparable(event):
    """Without the time, and with what has several encodings decoded."""
    event.wall_time, decoded = 0, []
    for value in event.summary.value:
        if value.HasField("tensor"):
            decoded.append((value.tensor.dtype, make_ndarray(value.tensor).tolist()))
            value.ClearField("tensor")
        if (plugin := value.metadata.plugin_data).plugin_name == "hparams":
            decoded.append(HParamsPluginData.FromString(plugin.content))
            plugin.ClearField("content")
    return event, decoded


def contents(folder):
    found = {}
    for path in (each for each in folder.rglob("*") if each.is_file()):
        name = path.relative_to(folder)
        if "tfevents" in path.name:
            found[name.parent] = list(map(comparable, LegacyEventFileLoader(str(path)).Load()))
        else:
            found[name] = Image.open(path).tobytes() if path.suffix == ".png" else path.read_text()
    return found


@pytest.mark.parametrize("name", CALLS)
def test_it_writes_what_pytorch_does(name, tmp_path):
    for library in (rushlight, torch):
        with library.utils.tensorboard.SummaryWriter(tmp_path / str(id(library)), "", 2) as writer:
            CALLS[name](writer, library.tensor)
    assert contents(tmp_path / str(id(rushlight))) == contents(tmp_path / str(id(torch)))


def test_it_goes_on_after_closing_and_reads_from_a_gpu(tmp_path, monkeypatch, gpus):
    monkeypatch.chdir(tmp_path)
    writer = SummaryWriter(comment="_first")
    for step in range(2):
        writer.add_scalar("loss", rushlight.tensor(step / 2, device="cuda"), step)
        writer.close()
    (folder,) = tmp_path.glob("runs/*_first")
    assert [each.value for each in EventAccumulator(str(folder)).Reload().Scalars("loss")] == [
        0,
        0.5,
    ]


def test_a_video_has_every_frame(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_video("v", rushlight.tensor(drawn(2, 5, 3, 4, 6)))
    (event,) = EventAccumulator(str(tmp_path)).Reload().Images("v")
    clip = Image.open(io.BytesIO(event.encoded_image_string))
    assert (clip.n_frames, clip.size) == (5, (12, 4))


def test_a_graph_follows_the_modules_and_leaves_the_model_alone(tmp_path):
    model = rushlight.nn.Sequential(rushlight.nn.Linear(3, 2), rushlight.nn.BatchNorm1d(2))
    with SummaryWriter(tmp_path) as writer:
        writer.add_graph(model, rushlight.ones(4, 3))
    nodes = {each.name: each for each in EventAccumulator(str(tmp_path)).Reload().Graph().node}
    linear = "Sequential/Linear[0]"
    assert nodes[f"{linear}/linear"].input == ["input/x", f"{linear}/weight", f"{linear}/bias"]
    assert nodes["output/y"].input == ["Sequential/BatchNorm1d[1]/batch_norm"]
    assert model[1].training and not model[1].num_batches_tracked and not model._forward_hooks


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: w.add_scalar("a", rushlight.ones(2)), "one element"),
        (lambda w: w.add_scalar("a", "1"), "not str"),
        (lambda w: w.add_histogram("a", rushlight.ones(0)), "no value"),
        (lambda w: w.add_image("a", rushlight.ones(2, 2)), "each axis"),
        (lambda w: w.add_image("a", rushlight.ones(8, 8, 3)), "channels"),
        (lambda w: w.add_hparams({"a": [1]}, {}), "'a' is a list"),
        (lambda w: w.add_embedding(rushlight.ones(2, 2), ["a"]), "2 points"),
    ],
)
def test_bad_values_are_named(call, message, tmp_path):
    with SummaryWriter(tmp_path) as writer, pytest.raises((TypeError, ValueError), match=message):
        call(writer)
