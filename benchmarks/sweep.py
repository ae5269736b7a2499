"""Every operator of the tests' table on large tensors, forward and backward, beside PyTorch.

Run it as `python -m benchmarks.sweep`, in a checkout. It takes the largest sample of each operator
and multiplies its sizes. One that PyTorch then refuses, or does in no time, is left out.
"""

import argparse
import contextlib
import dataclasses
import math
import statistics
import time
import warnings

import torch

import rushlight
from tests.samples import BY_NAME, leaves
from tests.samples.table import Input, Sample, _substituted

LEAST_SECONDS, TIMED_SECONDS, LARGEST_SIDE = 5e-5, 0.02, 256


def size_of(sample: Sample) -> int:
    return max((math.prod(x.shape) for x in sample.inputs if x.values is None), default=0)


def enlarged(sample: Sample, elements: int) -> Sample:
    shapes = [each.shape for each in sample.inputs if each.values is None]
    rank = max(sum(size > 1 for size in shape) for shape in shapes)
    factor = round((elements / size_of(sample)) ** (1 / rank))
    if "linalg" in sample.name or len(shapes) > 1:  # whose work or result may grow faster
        factor = min(factor, LARGEST_SIDE // 2)

    def grown(each: object) -> object:
        if not isinstance(each, Input) or each.values is not None:
            return each
        return dataclasses.replace(
            each, shape=tuple(n * factor if n > 1 else n for n in each.shape)
        )

    args, kwargs = _substituted((sample.args, sample.kwargs), grown)
    return dataclasses.replace(sample, args=args, kwargs=kwargs, settle=None)


def seconds(library: object, sample: Sample) -> float:
    tensors = sample.tensors(library, requires_grad=not sample.mutates)

    def once() -> float:
        began = time.perf_counter()
        results = leaves(sample.call(library, *tensors))
        for result in [x for x in results if getattr(x, "requires_grad", False)][:1]:
            result.backward(library.ones_like(result))
        return time.perf_counter() - began

    times = [once()]
    if times[0] > 50 * TIMED_SECONDS and library is torch:
        raise TimeoutError
    times += [once() for _ in range(3)]  # a kernel may be built at one of its first uses
    while sum(times[4:]) < TIMED_SECONDS:
        times.append(once())
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=list(BY_NAME), metavar="OPERATOR")
    parser.add_argument("--elements", type=int, default=2**18)
    options, ratios = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    for name in options.only:
        samples = [x for x in BY_NAME[name] if "float32" in x.dtypes and size_of(x) > 1]
        if not samples:
            continue
        sample, theirs = enlarged(max(samples, key=size_of), options.elements), 0.0
        with contextlib.suppress(Exception):
            theirs = seconds(torch, sample)
        if theirs > LEAST_SECONDS:
            ratios[name] = seconds(rushlight, sample) / theirs
            print(f"{ratios[name]:.1f}: {sample}, {1e3 * theirs:.2f} ms on PyTorch", flush=True)
    mean, slow = statistics.geometric_mean(ratios.values()), sum(x > 2 for x in ratios.values())
    print(f"{len(ratios)} operators: {mean:.2f} in the geometric mean, and {slow} over 2")


if __name__ == "__main__":
    main()
