"""Writers of TensorBoard's event files."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from rushlight.utils.tensorboard import _embedding, _graph, _images, summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.plugins.projector.projector_config_pb2 import EmbeddingInfo

    from rushlight.nn import Module
    from rushlight.utils.tensorboard._convert_np import Loggable

# TensorFlow's buckets: each is a tenth wider than the last, from 1e-12 to 1e20 on both sides.
_POSITIVE_EDGES = np.cumprod([1e-12] + [1.1] * 773).tolist()


class FileWriter:
    """One event file, which a thread writes in the background."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str],
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        self._settings = str(log_dir), max_queue, flush_secs, filename_suffix
        self.event_writer = EventFileWriter(*self._settings)

    def get_logdir(self) -> str:
        return self.event_writer.get_logdir()

    def add_event(
        self, event: Event, step: int | None = None, walltime: float | None = None
    ) -> None:
        event.wall_time = time.time() if walltime is None else walltime
        if step is not None:
            event.step = int(step)
        self.event_writer.add_event(event)

    def add_summary(
        self, summary: Summary, global_step: int | None = None, walltime: float | None = None
    ) -> None:
        self.add_event(Event(summary=summary), global_step, walltime)

    def flush(self) -> None:
        self.event_writer.flush()

    def close(self) -> None:
        self.event_writer.close()

    def reopen(self) -> None:
        """Go on in a new file."""
        self.close()
        self.event_writer = EventFileWriter(*self._settings)


class SummaryWriter:
    """Logs values under `log_dir`, which is a new folder in `runs/` by default.

    With `purge_step`, TensorBoard hides what earlier runs in the folder logged from that step on.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        self.log_dir = log_dir or os.path.join(
            "runs", f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        )
        self.purge_step, self.max_queue = purge_step, max_queue
        self.flush_secs, self.filename_suffix = flush_secs, filename_suffix
        self.default_bins = [*(-x for x in reversed(_POSITIVE_EDGES)), 0, *_POSITIVE_EDGES]
        self.all_writers: dict[str, FileWriter] = {}
        self._embeddings: dict[tuple[str, int], EmbeddingInfo] = {}
        self.file_writer: FileWriter | None = self._get_file_writer()
        if purge_step is not None:
            self.file_writer.add_event(Event(file_version="brain.Event:2"), purge_step)
            self.file_writer.add_event(Event(session_log={"status": SessionLog.START}), purge_step)

    def _writer_in(self, folder: str) -> FileWriter:
        if folder not in self.all_writers:
            settings = self.max_queue, self.flush_secs, self.filename_suffix
            self.all_writers[folder] = FileWriter(folder, *settings)
        return self.all_writers[folder]

    def _get_file_writer(self) -> FileWriter:
        """The main file's writer. After `close` it starts a new file."""
        self.file_writer = self._writer_in(str(self.log_dir))
        return self.file_writer

    def _add(self, found: Summary, step: int | None = None, walltime: float | None = None) -> None:
        self._get_file_writer().add_summary(found, step, walltime)

    def get_logdir(self) -> str | os.PathLike[str]:
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Loggable,
        global_step: int | None = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        found = summary.scalar(tag, scalar_value, None, new_style, double_precision)
        self._add(found, global_step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Loggable],
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Lines in one chart. TensorBoard draws a line for each folder, so each gets its own."""
        for tag, value in tag_scalar_dict.items():
            writer = self._writer_in(f"{self.log_dir}/{main_tag.replace('/', '_')}_{tag}")
            writer.add_summary(summary.scalar(main_tag, value), global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, summary.HParam],
        metric_dict: Mapping[str, Loggable],
        hparam_domain_discrete: Mapping[str, Sequence[summary.HParam]] | None = None,
        run_name: str | None = None,
        global_step: int | None = None,
    ) -> None:
        """One run's settings and results, in a folder of its own."""
        summaries = summary.hparams(hparam_dict, metric_dict, hparam_domain_discrete)
        with SummaryWriter(os.path.join(self.log_dir, run_name or str(time.time()))) as run:
            for each in summaries:
                run._add(each, global_step)
            for tag, value in metric_dict.items():
                run.add_scalar(tag, value, global_step)

    def add_tensor(
        self,
        tag: str,
        tensor: Loggable,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        self._add(summary.tensor_proto(tag, tensor), global_step, walltime)

    def add_text(
        self,
        tag: str,
        text_string: str,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        self._add(summary.text(tag, text_string), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Loggable,
        global_step: int | None = None,
        bins: int | str | Sequence[float] = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        if isinstance(bins, str) and bins == "tensorflow":
            bins = self.default_bins
        self._add(summary.histogram(tag, values, bins, max_bins), global_step, walltime)

    def add_histogram_raw(
        self,
        tag: str,
        min: float,
        max: float,
        num: float,
        sum: float,
        sum_squares: float,
        bucket_limits: Loggable,
        bucket_counts: Loggable,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        parts = min, max, num, sum, sum_squares, bucket_limits, bucket_counts
        self._add(summary.histogram_raw(tag, *parts), global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Loggable,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Values are bytes, or run from 0 to 1."""
        self._add(summary.image(tag, img_tensor, dataformats=dataformats), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Loggable,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Loggable,
        box_tensor: Loggable,
        global_step: int | None = None,
        walltime: float | None = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: Sequence[str] | None = None,
    ) -> None:
        found = summary.image_boxes(tag, img_tensor, box_tensor, rescale, dataformats, labels)
        self._add(found, global_step, walltime)

    def add_figure(
        self,
        tag: str,
        figure: Figure | list[Figure],
        global_step: int | None = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        figures = figure if isinstance(figure, list) else [figure]
        pixels = np.stack([_images.rendered(each, close) for each in figures])
        self.add_image(tag, pixels, global_step, walltime, "NHWC")

    def add_video(
        self,
        tag: str,
        vid_tensor: Loggable,
        global_step: int | None = None,
        fps: float = 4,
        walltime: float | None = None,
    ) -> None:
        self._add(summary.video(tag, vid_tensor, fps), global_step, walltime)

    def add_audio(
        self,
        tag: str,
        snd_tensor: Loggable,
        global_step: int | None = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        self._add(summary.audio(tag, snd_tensor, sample_rate), global_step, walltime)

    def add_graph(
        self,
        model: Module,
        input_to_model: object = None,
        verbose: bool = False,
        use_strict_trace: bool = True,
    ) -> None:
        """The operators of one call. Any container may hold its results, strict or not."""
        graph = _graph.graph(model, input_to_model)
        if verbose:
            print(graph)
        self._get_file_writer().add_event(Event(graph_def=graph.SerializeToString()))

    def add_embedding(
        self,
        mat: Loggable,
        metadata: Sequence[object] | None = None,
        label_img: Loggable | None = None,
        global_step: int | None = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        folder, step = str(self.log_dir), int(global_step or 0)
        self._embeddings[tag, step] = _embedding.write_embedding(
            folder, tag, step, mat, metadata, metadata_header, label_img
        )
        _embedding.write_config(folder, self._embeddings.values())

    def add_pr_curve(
        self,
        tag: str,
        labels: Loggable,
        predictions: Loggable,
        global_step: int | None = None,
        num_thresholds: int = 127,
        weights: Loggable | None = None,
        walltime: float | None = None,
    ) -> None:
        found = summary.pr_curve(tag, labels, predictions, num_thresholds, weights)
        self._add(found, global_step, walltime)

    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: Loggable,
        false_positive_counts: Loggable,
        true_negative_counts: Loggable,
        false_negative_counts: Loggable,
        precision: Loggable,
        recall: Loggable,
        global_step: int | None = None,
        num_thresholds: int = 127,
        weights: Loggable | None = None,
        walltime: float | None = None,
    ) -> None:
        positives = true_positive_counts, false_positive_counts
        negatives = true_negative_counts, false_negative_counts
        found = summary.pr_curve_raw(
            tag, *positives, *negatives, precision, recall, num_thresholds, weights
        )
        self._add(found, global_step, walltime)

    def add_custom_scalars(self, layout: summary.Layout) -> None:
        self._add(summary.custom_scalars(layout))

    def add_custom_scalars_multilinechart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        self.add_custom_scalars({category: {title: ["Multiline", tags]}})

    def add_custom_scalars_marginchart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        self.add_custom_scalars({category: {title: ["Margin", tags]}})

    def add_mesh(
        self,
        tag: str,
        vertices: Loggable,
        colors: Loggable | None = None,
        faces: Loggable | None = None,
        config_dict: Mapping[str, object] | None = None,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        self._add(summary.mesh(tag, vertices, colors, faces, config_dict), global_step, walltime)

    def flush(self) -> None:
        for writer in self.all_writers.values():
            writer.flush()

    def close(self) -> None:
        while self.all_writers:
            self.all_writers.popitem()[1].close()
        self.file_writer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
