"""Whether a peak fits, once what a GPU needs besides the tensors is allowed for."""

from __future__ import annotations

from typing import Any

FITS, TOO_CLOSE, DOES_NOT_FIT = VERDICTS = "fits", "too close to tell", "does not fit"
STATUS = {None: 0, FITS: 0, DOES_NOT_FIT: 1, TOO_CLOSE: 3}

# The least and the most. docs/plan.md has the measurements that they rest on.
_CONTEXT = 200 * 2**20, 900 * 2**20  # with the libraries' code and cuBLAS's workspaces
_NCCL = 0, 2**30
_ERROR = 0.97, 1.1  # times the tensors' peak, and times what the allocator would reserve


def _needs(case: dict[str, Any], is_gpu: bool, has_ranks: bool) -> list[int]:
    """From no fragmentation and no workspaces, to the allocator's default behaviour."""
    planned = case["peak_bytes"], case["reserved_bytes"]
    return [
        int(error * size) + is_gpu * (context + has_ranks * nccl)
        for error, size, context, nccl in zip(_ERROR, planned, _CONTEXT, _NCCL, strict=True)
    ]


def _verdict(needs: list[int], capacity: int) -> str:
    return FITS if needs[1] <= capacity else DOES_NOT_FIT if needs[0] > capacity else TOO_CLOSE


def _fits(verdict: str | None) -> bool | None:
    return None if verdict is None else verdict == FITS


def add_verdicts(found: dict[str, Any], judged: list[str], capacity: int | None) -> None:
    """Note what each device needs, and whether the `judged` ones have that in `capacity` bytes."""
    for name, device in found["devices"].items():
        for case in (device, *device["savings"]):
            case["needs_bytes"] = _needs(case, name != "cpu", found["ranks"] > 1)
        needs = device["needs_bytes"]
        device["verdict"] = _verdict(needs, capacity) if capacity and name in judged else None
        device["fits"] = _fits(device["verdict"])
    verdicts = [found["devices"][name]["verdict"] for name in judged if capacity]
    worst = max(verdicts, key=VERDICTS.index, default=None)
    found |= {"gpu_memory": capacity, "verdict": worst, "fits": _fits(worst)}
    if capacity and judged == ["cpu"]:
        found["notes"].append("The program used no GPU, so the CPU's peak is what was judged.")
