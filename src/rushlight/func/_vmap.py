"""`vmap`: a function of one sample, applied to a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._backends.arrays import generator
from rushlight._core import pytree
from rushlight._core.batching import Batch
from rushlight._core.kinds import unwrap_closed
from rushlight._core.state import not_replayable
from rushlight._core.tensor import Tensor
from rushlight._ops.manipulation import cat
from rushlight.func._support import Function, released, transformed


def vmap(
    func: Function,
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Function:
    """Map `func` over a dimension of its positional arguments, without a loop.

    `in_dims` and `out_dims` say where the samples lie, for all tensors or for each; None marks
    what all samples share. A random draw is an error unless `randomness` is "different" or "same".
    `chunk_size` bounds how many samples are computed at once.
    """
    if randomness not in ("error", "different", "same"):
        raise RuntimeError(f"randomness is 'error', 'different' or 'same', not {randomness!r}")
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"chunk_size must be None or positive, not {chunk_size}")
    if not all(dim is None or isinstance(dim, int) for dim in pytree.tree_leaves(out_dims)):
        raise ValueError(f"out_dims must hold only integers and None, not {out_dims!r}")

    @transformed(func)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = pytree.tree_flatten(args)
        dims = _input_dims(in_dims, leaves, structure)
        leaves = [
            x if dim is None else _moved(x, dim, 0) for x, dim in zip(leaves, dims, strict=True)
        ]
        size = next(len(x) for x, dim in zip(leaves, dims, strict=True) if dim is not None)

        def run(start: int, count: int) -> tuple[list[Any], list[Any], pytree.TreeSpec]:
            level = Batch(count, randomness)
            samples = [
                x if dim is None else level.wrap(x if count == size else x.narrow(0, start, count))
                for x, dim in zip(leaves, dims, strict=True)
            ]
            with level:
                returned = func(*pytree.tree_unflatten(samples, structure), **kwargs)
            return _batches(level, returned, out_dims)

        if chunk_size is None or chunk_size >= size:
            results, _, shape = run(0, size)
            return pytree.tree_unflatten(results, shape)
        chunks, streams = [], generator.snapshot_defaults() if randomness == "same" else None
        for start in range(0, size, chunk_size):
            if streams is not None:
                not_replayable("rewinds the random generators, for randomness='same' in chunks")
                generator.restore_defaults(streams)
            chunks.append(run(start, min(chunk_size, size - start)))
        first, result_dims, shape = chunks[0]
        joined = [
            first[at] if dim is None else cat([chunk[0][at] for chunk in chunks], dim)
            for at, dim in enumerate(result_dims)
        ]
        return pytree.tree_unflatten(joined, shape)

    return mapped


def _moved(tensor: Tensor, source: int, destination: int) -> Tensor:
    return unwrap_closed(tensor) if source == destination else tensor.movedim(source, destination)


def _input_dims(in_dims: Any, leaves: Sequence[Any], structure: pytree.TreeSpec) -> list[Any]:
    in_dims = tuple(in_dims) if isinstance(in_dims, list) else in_dims
    dims = (
        pytree.broadcast_prefix(in_dims, structure) if isinstance(in_dims, (int, tuple)) else None
    )
    if dims is None:
        raise ValueError(
            f"vmap needs in_dims to be an integer, or a tuple with the structure of the arguments, "
            f"{structure}; got {in_dims!r}"
        )
    sizes = []
    for leaf, dim in zip(leaves, dims, strict=True):
        if dim is None:
            continue
        if not isinstance(dim, int) or not isinstance(leaf, Tensor):
            raise ValueError(
                f"vmap cannot map over dimension {dim!r} of {type(leaf).__name__}; "
                "give None in in_dims for what all samples share"
            )
        if not -leaf.ndim <= dim < leaf.ndim:
            raise ValueError(f"vmap cannot map over dimension {dim} of {leaf._spec_}")
        sizes.append(leaf.shape[dim])
    if len(set(sizes)) != 1:
        raise ValueError(f"vmap needs one or more mapped dimensions, all of one size; got {sizes}")
    return dims


def _batches(
    level: Batch, returned: Any, out_dims: Any
) -> tuple[list[Any], list[Any], pytree.TreeSpec]:
    leaves, structure = pytree.tree_flatten(returned)
    if isinstance(returned, Tensor) and isinstance(out_dims, tuple) and len(out_dims) == 1:
        (out_dims,) = out_dims
    dims = pytree.broadcast_prefix(out_dims, structure)
    if dims is None:
        raise ValueError(f"vmap's out_dims, {out_dims!r}, do not fit the results, {structure}")
    results = []
    for leaf, dim in zip(map(level.without_closed_levels, leaves), dims, strict=True):
        if dim is None and level.owns(leaf):
            raise ValueError("vmap's out_dims has None for a result that differs between samples")
        if dim is not None and not isinstance(leaf, Tensor):
            raise ValueError(
                f"under vmap a function must return tensors, not {type(leaf).__name__}, "
                "except where out_dims has None"
            )
        results.append(leaf if dim is None else _moved(released(level.whole(leaf)), 0, dim))
    return results, dims, structure
