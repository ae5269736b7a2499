"""What a file is, if it is no checkpoint."""

from __future__ import annotations

import re
from pickle import UnpicklingError

HEAD_SIZE = 512


class NotACheckpoint(UnpicklingError, RuntimeError):
    """PyTorch raises either of these, depending on the bytes."""


_KINDS = {
    rb"version \S+\s+oid sha256:": (
        "a Git LFS pointer. Fetch the file that it stands for, with `git lfs pull`"
    ),
    rb"....\0\0\0\0\{": "a safetensors file. Use safetensors.torch.load_file",
    rb"\x93NUMPY": "a NumPy array. Use numpy.load",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml|head)": (
        "a web page, perhaps the error page of a download that failed"
    ),
    rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed. Unpack it first",
    rb"\x89HDF": "an HDF5 file",
    rb"GGUF": "a GGUF file",
    rb".{257}ustar": (
        "a tar archive. Unpack it; or, if it is in PyTorch's earliest format, save it again there"
    ),
    rb"\x80[\x02-\x05]": "a plain pickle, or the start of one. If you trust it, use pickle.load",
}


def refusal(head: bytes) -> Exception:
    if not head:
        return EOFError("the file is empty, and so not a checkpoint")
    for pattern, kind in _KINDS.items():
        if re.match(pattern, head, re.DOTALL):
            return NotACheckpoint(f"the file is not a checkpoint, but {kind}")
    return NotACheckpoint(f"the file is not a checkpoint: it starts with {head[:16]!r}")
