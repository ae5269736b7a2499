"""Settings that tune parts of PyTorch which Rushlight lacks. They can be set and read back."""

import contextlib
from collections.abc import Iterator, Mapping


@contextlib.contextmanager
def changed(namespace: dict[str, object], changes: Mapping[str, object]) -> Iterator[None]:
    """Give some names of a namespace other values for a block."""
    outer = {name: namespace[name] for name in changes if name in namespace}
    namespace.update(changes)
    try:
        yield
    finally:
        for name in changes:
            del namespace[name]
        namespace.update(outer)


def patch(
    namespace: dict[str, object],
    name: str | Mapping[str, object] | None = None,
    value: object = None,
    /,
    **changes: object,
) -> contextlib.AbstractContextManager[None]:
    """Change settings for a block or a function: by name and value, by mapping or by keywords."""
    return changed(
        namespace, {**({name: value} if isinstance(name, str) else name or {}), **changes}
    )
