"""What `importlib.metadata` finds for `torch` under the alias."""

from importlib.metadata import Distribution
from os import PathLike
from pathlib import Path

from rushlight._tools.torch_version import TORCH_VERSION

_METADATA = f"""\
Metadata-Version: 2.1
Name: torch
Version: {TORCH_VERSION}
Summary: Rushlight, under PyTorch's name
"""


class TorchDistribution(Distribution):
    """Metadata that lives in memory, so that installers never take it for a real package."""

    def read_text(self, filename: str) -> str | None:
        return _METADATA if filename == "METADATA" else None

    def locate_file(self, path: str | PathLike[str]) -> Path:
        return Path(__file__).parents[2] / path
