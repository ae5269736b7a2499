"""The files that TensorBoard's projector reads."""

import posixpath
from collections.abc import Iterable, Sequence

import numpy as np
from google.protobuf import text_format
from tensorboard.compat import tf
from tensorboard.plugins.projector.projector_config_pb2 import EmbeddingInfo, ProjectorConfig

from rushlight.utils.tensorboard import _images
from rushlight.utils.tensorboard._convert_np import Loggable, make_np

_SEPARATORS_AS_SPACES = str.maketrans("\t\n\r", "   ")
_FOLDER_ESCAPES = str.maketrans({"%": "%25", "/": "%2f", "\\": "%5c"})


def _write(log_dir: str, name: str, content: bytes) -> str:
    path = posixpath.join(log_dir, name)
    tf.io.gfile.makedirs(posixpath.dirname(path))
    with tf.io.gfile.GFile(path, "wb") as file:
        file.write(content)
    return name


def _table(rows: Iterable[Iterable[object]]) -> bytes:
    lines = ("\t".join(str(x).translate(_SEPARATORS_AS_SPACES) for x in row) for row in rows)
    return "".join(f"{line}\n" for line in lines).encode()


def write_embedding(
    log_dir: str,
    tag: str,
    step: int,
    points: Loggable,
    labels: Sequence[object] | None,
    header: Sequence[str] | None,
    images: Loggable | None,
) -> EmbeddingInfo:
    matrix = make_np(points)
    if matrix.ndim != 2:
        raise ValueError(f"mat must have a row for each point, but has shape {matrix.shape}")
    batch = None if images is None else _images.as_batch(images, "NCHW")
    for name, given in (("metadata", labels), ("label_img", batch)):
        if given is not None and len(given) != len(matrix):
            raise ValueError(f"mat has {len(matrix)} points, but {name} has {len(given)}")
    folder = f"{step:05}/{tag.translate(_FOLDER_ESCAPES)}"
    info = EmbeddingInfo(tensor_name=f"{tag}:{step:05}")
    info.tensor_path = _write(log_dir, f"{folder}/tensors.tsv", _table(matrix.tolist()))
    if labels is not None:
        values = labels.tolist() if hasattr(labels, "tolist") else labels
        rows = [header, *values] if header else [[each] for each in values]
        if any(len(row) != len(rows[0]) for row in rows):
            raise ValueError("each row of metadata needs a value for each name in metadata_header")
        info.metadata_path = _write(log_dir, f"{folder}/metadata.tsv", _table(rows))
    if batch is not None:
        sprite = _images.png(_images.tiled_square(batch))
        info.sprite.image_path = _write(log_dir, f"{folder}/sprite.png", sprite)
        info.sprite.single_image_dim.extend(np.flip(batch.shape[1:3]).tolist())
    return info


def write_config(log_dir: str, embeddings: Iterable[EmbeddingInfo]) -> None:
    config = text_format.MessageToString(ProjectorConfig(embeddings=embeddings))
    _write(log_dir, "projector_config.pbtxt", config.encode())
