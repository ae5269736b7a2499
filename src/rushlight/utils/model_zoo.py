"""The older name for downloading a checkpoint."""

from typing import TYPE_CHECKING

from rushlight._core.missing import missing_name

from ..hub import load_state_dict_from_url as load_url

__all__ = ["load_url"]


if not TYPE_CHECKING:
    __getattr__ = missing_name(__name__)
