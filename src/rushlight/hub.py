"""Download checkpoints, and keep them in the folder that PyTorch uses."""

from __future__ import annotations

import hashlib
import io
import os
import re
import sys
import urllib.parse
import urllib.request
import zipfile
from typing import TYPE_CHECKING, Any

from rushlight._core.missing import missing_name
from rushlight.serialization import load
from rushlight.serialization._locations import MapLocation
from rushlight.serialization._saving import replacing

__all__ = ["download_url_to_file", "get_dir", "load_state_dict_from_url", "set_dir"]

HASH_REGEX = re.compile(r"-([0-9a-f]+)\.")  # as in `resnet18-f37072fd.pth`
_CHUNK = 2**17
_TIMEOUT = 60  # seconds without a byte
_chosen_dir: str | None = None


def _get_torch_home() -> str:
    default = os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
    return os.path.expanduser(os.environ.get("TORCH_HOME", default))


def get_dir() -> str:
    """The folder for downloads: that of `set_dir`, or `hub` in `$TORCH_HOME` or ~/.cache/torch."""
    return _chosen_dir or os.path.join(_get_torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Choose the folder for downloads."""
    global _chosen_dir
    _chosen_dir = os.path.expanduser(d)


def download_url_to_file(
    url: str, dst: str | os.PathLike[str], hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Fetch a URL. `dst` appears only if it arrives whole, and its SHA-256 starts as given."""
    from rich.console import Console
    from rich.progress import Progress

    request = urllib.request.Request(url, headers={"User-Agent": "rushlight.hub"})
    digest, received = hashlib.sha256(), 0
    console = Console(stderr=True)
    with (
        urllib.request.urlopen(request, timeout=_TIMEOUT) as response,
        replacing(os.path.expanduser(dst)) as file,
        Progress(console=console, disable=not (progress and console.is_terminal)) as display,
    ):
        length = response.headers.get("Content-Length", "")
        expected = int(length) if length.isdecimal() else None
        bar = display.add_task("Downloading", total=expected)
        while chunk := response.read(_CHUNK):
            received += file.write(chunk)
            digest.update(chunk)
            display.update(bar, completed=received)
        if expected not in (None, received):
            raise RuntimeError(f"the download of {url} ended after {received} of {expected} bytes")
        if not digest.hexdigest().startswith(hash_prefix or ""):
            raise RuntimeError(
                f"the hash of {url} should start with {hash_prefix}, but is {digest.hexdigest()}"
            )


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: MapLocation = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """Load a checkpoint, downloading it unless `model_dir` has it.

    With `check_hash`, the file's name holds the start of its SHA-256, as in `name-0a1b2c3d.pth`.
    """
    folder = os.path.join(get_dir(), "checkpoints") if model_dir is None else model_dir
    name = file_name or os.path.basename(urllib.parse.urlparse(url).path)
    if not name:
        raise ValueError(f"{url} does not end in a file's name; pass file_name")
    if not os.path.exists(path := os.path.join(folder, name)):
        found = HASH_REGEX.search(name) if check_hash else None
        if check_hash and not found:
            raise ValueError(f"check_hash needs a name such as name-0a1b2c3d.pth, not {name!r}")
        os.makedirs(folder, exist_ok=True)
        if progress:
            print(f"Downloading {url} to {path}", file=sys.stderr)
        download_url_to_file(url, path, found[1] if found else None, progress)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if len(names := archive.namelist()) == 1:  # a checkpoint that was zipped to send it
                with archive.open(names[0]) as file:
                    return load(io.BytesIO(file.read()), map_location, weights_only=weights_only)
    return load(path, map_location, weights_only=weights_only)


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
