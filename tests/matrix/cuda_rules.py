"""Records which mixes of the CPU and a GPU PyTorch accepts on CUDA, and where the result is.

    python -m tests.matrix.cuda_rules [FILE]    # needs a GPU, and a CUDA build of PyTorch

`test_devices.py` holds simulated GPUs to the record, so CI needs neither. It is of PyTorch 2.11 on
an H100. A line has one sample, and lists its cases under each outcome.
"""

import itertools
import json
import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from tests.samples import BY_NAME, leaves

RECORD = Path(__file__).with_suffix(".json")


def with_several_tensors(name):
    """One sample for each number of tensors and pattern of 0-dim ones is enough."""
    kinds = {}
    for sample in BY_NAME[name]:
        if len(sample.inputs) > 1 and all(0 not in each.shape for each in sample.inputs):
            kind = (sample.reads_values, *((not x.shape, x.dtype) for x in sample.inputs))
            kinds.setdefault(kind, sample)
    return list(kinds.values())


def outcome(library, sample, tensors, places):
    """A letter for where each result is, or "-" for a refusal. Capital letters are the GPU."""
    moved = [
        each.to("cuda" if place.isupper() else "cpu", copy=True)
        for each, place in zip(tensors, places, strict=True)
    ]
    try:
        results = [x for x in leaves(sample.call(library, *moved)) if isinstance(x, library.Tensor)]
    except (RuntimeError, TypeError, ValueError, IndexError):
        return "-"
    return "".join(sorted({"G" if each.is_cuda else "c" for each in results}))


def outcomes(library, sample):
    """By case: "tS" is a CPU tensor and then a 0-dim one on the GPU."""
    found = {}
    tensors, count = sample.tensors(library, "float32"), min(len(sample.inputs), 3)
    kinds = ["ts" if each.ndim else "s" for each in tensors[:count]]
    for cuts in itertools.product(*kinds):
        pairs = itertools.zip_longest(tensors, cuts)
        shaped = [x.flatten()[0].clone() if cut == "s" else x for x, cut in pairs]
        if outcome(library, sample, shaped, "c" * len(shaped)) == "-":
            continue
        for places in itertools.product(*((cut, cut.upper()) for cut in cuts)):
            if not (case := "".join(places)).islower():
                found[case] = outcome(library, sample, shaped, case.ljust(len(shaped), case[-1]))
    return found


def write(path, table):
    def grouped(cases):
        return {x: " ".join(c for c in cases if cases[c] == x) for x in sorted({*cases.values()})}

    rows = (f"{json.dumps(call)}: {json.dumps(grouped(cases))}" for call, cases in table.items())
    path.write_text("{\n" + ",\n".join(rows) + "\n}\n")


def read():
    """The outcomes of each sample, by its text."""
    return {
        call: {case: result for result, cases in groups.items() for case in cases.split()}
        for call, groups in json.loads(RECORD.read_text()).items()
    }


def _on_pytorch(name):
    import torch

    warnings.simplefilter("ignore")
    found = {repr(sample): outcomes(torch, sample) for sample in with_several_tensors(name)}
    torch.cuda.synchronize()
    return found


def record(path):
    """An operator that lets a kernel read the host's memory ruins its process, and is left out."""
    table, pool = {}, None
    for name in filter(with_several_tensors, BY_NAME):
        pool = pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            table |= pool.submit(_on_pytorch, name).result()
        except (AttributeError, BrokenProcessPool, RuntimeError) as error:
            print(f"left out {name}: {error!r}"[:200], flush=True)
            if not isinstance(error, AttributeError):
                pool = pool.shutdown()
        write(path, table)


if __name__ == "__main__":
    record(Path(sys.argv[1]) if sys.argv[1:] else RECORD)
