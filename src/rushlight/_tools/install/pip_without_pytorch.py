"""A script that is pip, except that it passes over every requirement of PyTorch.

pip has no option for that. Metadata that claims PyTorch is installed would not do: pip would
replace it for any package that pins another release. But pip drops a requirement whose environment
marker is false before it looks for the package, so here those of PyTorch count as false.
"""

import logging
import re
import sys
from collections.abc import Iterable
from importlib import import_module

from pip._internal.req.req_install import InstallRequirement

_PYTORCH = re.compile(r"(py)?torch")
# What PyTorch's builds for GPUs bring, and `pip freeze` therefore lists.
_GPU_SUPPORT = re.compile(
    r"nvidia-(cu(blas|da|dnn|fft|file|rand|solver|sparse)|nccl|nvjitlink|nvshmem|nvtx).*"
    r"|cuda-(bindings|pathfinder|toolkit)|(pytorch-)?triton(-rocm|-xpu)?"
)
_MISSING_PYTORCH = re.compile(r"(?i)\n.* requires torch(?![\w.-]).*")

_markers_match = InstallRequirement.match_markers
_left_out: set[str] = set()


def _is_wanted(self: InstallRequirement, extras_requested: Iterable[str] | None = None) -> bool:
    if not _markers_match(self, extras_requested):
        return False
    name = re.sub(r"[-_.]+", "-", self.name or "").lower()
    # GPU support that a package depends on, or that the command line names, is not for PyTorch.
    is_in_a_file = isinstance(self.comes_from, str)
    is_pytorchs = _PYTORCH.fullmatch(name) or (is_in_a_file and _GPU_SUPPORT.fullmatch(name))
    if self.constraint or not is_pytorchs:
        return True
    _left_out.add(f"{name}{self.specifier}")
    return False


def _is_about_a_real_marker(record: logging.LogRecord) -> bool:
    return not re.match(r"(?i)Ignoring (torch:|\S+ markers 'None')", record.getMessage())


def _is_about_another_conflict(record: logging.LogRecord) -> bool:
    """pip ends with a heading and a line for each requirement that is not met."""
    rest, count = _MISSING_PYTORCH.subn("", record.getMessage())
    if count:
        record.msg, record.args = rest, ()
    return not count or "\n" in rest


def main() -> int:
    InstallRequirement.match_markers = _is_wanted  # type: ignore[method-assign]
    for module, is_shown in (
        ("resolution.resolvelib.factory", _is_about_a_real_marker),
        ("commands.install", _is_about_another_conflict),
    ):
        import_module(f"pip._internal.{module}").logger.addFilter(is_shown)
    # pip starts itself again for what a package needs to build. Releases differ in where it asks.
    for name, loaded in sys.modules.items():
        if name.startswith("pip._internal.") and "get_runnable_pip" in vars(loaded):
            vars(loaded)["get_runnable_pip"] = lambda: __file__
    status: int = import_module("pip._internal.cli.main").main()
    if _left_out:
        print(f"rushlight: left out {'; '.join(sorted(_left_out))}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
