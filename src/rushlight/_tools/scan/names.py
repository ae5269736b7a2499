"""What Rushlight has under one of PyTorch's dotted names."""

import functools
import importlib
import re
import types

ABSENT = object()
# Questions whose answer does not depend on what the program has done so far.
_CONSTANT_QUESTION = re.compile(
    r"is_\w*available|is_built|is_in_onnx_export|is_scripting|is_tracing"
)


@functools.cache
def look_up(name: str) -> tuple[str, object]:
    """The part of a name that modules and classes hold, and its value, which may be `ABSENT`."""
    parts = name.split(".")
    if name.startswith("torch.ops.") and parts[2] != "aten":
        return name, None  # A program registers its own operators there when it runs.
    found: object = importlib.import_module("rushlight")
    for count, part in enumerate(parts[1:], 2):
        if not isinstance(found, types.ModuleType | type):  # the rest are attributes of a value
            return ".".join(parts[: count - 1]), found
        if (found := getattr(found, part, ABSENT)) is ABSENT:
            try:
                found = importlib.import_module(".".join(["rushlight", *parts[1:count]]))
            except ImportError as error:
                if not (error.name or "rushlight").startswith("rushlight"):
                    return ".".join(parts[:count]), None  # It is there, but needs an extra.
                return ".".join(parts[:count]), ABSENT
    return name, found


def is_missing(name: str) -> bool:
    return look_up(name)[1] is ABSENT


def answer_of(name: str) -> bool | None:
    """What a function such as `torch.backends.mps.is_available` says here, if that is certain."""
    _, function = look_up(name)
    if not (_CONSTANT_QUESTION.fullmatch(name.rpartition(".")[2]) and callable(function)):
        return None
    try:
        return bool(function())
    except (NotImplementedError, TypeError):
        return None
