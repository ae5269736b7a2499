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
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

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


class tqdm:
    """A bar of progress on a terminal, which libraries take from here for their own downloads.

    It is used as the `tqdm` package's is, whose options for the bar's looks it accepts.
    """

    def __init__(
        self,
        iterable: Iterable[object] = (),
        desc: str = "",
        total: float | None = None,
        disable: bool = False,
        **looks: object,
    ) -> None:
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True)
        self._display = Progress(console=console, disable=disable or not console.is_terminal)
        self.iterable, self.total, self.n = iterable, total, 0.0
        self._bar = self._display.add_task(desc, total=total)
        self._display.start()

    def update(self, n: float = 1) -> None:
        """Count more work as done."""
        self.n += n
        self._display.update(self._bar, completed=self.n, total=self.total)

    def close(self) -> None:
        """Leave the bar as it is."""
        self._display.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[object]:
        with self:
            for item in self.iterable:
                yield item
                self.update()


def download_url_to_file(
    url: str, dst: str | os.PathLike[str], hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Fetch a URL. `dst` appears only if it arrives whole, and its SHA-256 starts as given."""
    request = urllib.request.Request(url, headers={"User-Agent": "rushlight.hub"})
    digest, received = hashlib.sha256(), 0
    with (
        urllib.request.urlopen(request, timeout=_TIMEOUT) as response,
        replacing(os.path.expanduser(dst)) as file,
    ):
        length = response.headers.get("Content-Length", "")
        expected = int(length) if length.isdecimal() else None
        with tqdm(desc="Downloading", total=expected, disable=not progress) as bar:
            while chunk := response.read(_CHUNK):
                received += file.write(chunk)
                digest.update(chunk)
                bar.update(len(chunk))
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
