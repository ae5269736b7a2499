"""Making TorchScript archives with PyTorch, and changing them."""

import io
import zipfile

import numpy as np
import torch

import rushlight

QUIET = "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning", "ignore::UserWarning"


def in_both(archive):
    return torch.jit.load(io.BytesIO(archive)), rushlight.jit.load(io.BytesIO(archive))


def edited(archive, suffix, edit):
    """The archive with other contents for the records so named, under checksums that are right."""
    out = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(archive)) as source,
        zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name in source.namelist():
            target.writestr(name, (edit if name.endswith(suffix) else bytes)(source.read(name)))
    return out.getvalue()


def assert_same(actual, expected, tolerance=1e-10):
    if isinstance(expected, torch.Tensor):
        assert str(actual.dtype) == str(expected.dtype) and actual.shape == expected.shape
        pair = (np.array(each.tolist(), complex) for each in (actual, expected))
        np.testing.assert_allclose(*pair, tolerance, tolerance)
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()), tolerance)
    elif isinstance(expected, (list, tuple)):
        assert isinstance(actual, list) == isinstance(expected, list)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, tolerance)
    else:
        assert (type(actual), actual) == (type(expected), expected)
