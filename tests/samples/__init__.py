"""One table of calls that covers every operator, for any check to be driven from.

A sample is a call with placeholders for its tensors. It runs on PyTorch and on Rushlight alike:

    from tests.samples import SAMPLES

    for sample in SAMPLES:
        tensors = sample.tensors(rushlight, "float64", layout="permuted", seed=1)
        result = sample.call(rushlight, *tensors)
        for tensor in leaves(result): ...

Every sample works in float32 and float64. It may refuse the rest of `sample.dtypes`, as `mean`
refuses integers. `sample.is_random` marks a call that draws from the default generator,
`sample.mutates` one that writes to its first tensor, and `sample.reads_values` one that must
bring values into Python. `BY_NAME` has the same samples, grouped by operator.

The slowest checks take `SPOT_SAMPLES`, one for each operator, so that CI ends in time.
`RUSHLIGHT_TEST_ALL=1` gives them every sample. `RUSHLIGHT_TEST_OPERATORS="cumsum flip"` keeps both
lists to those operators.
"""

import importlib
import os
import pkgutil

from tests.samples.table import BY_NAME, DTYPES, LAYOUTS, Sample, leaves

__all__ = [
    "BY_NAME",
    "DTYPES",
    "LAYOUTS",
    "SAMPLES",
    "SPOT_SAMPLES",
    "TESTS_ALL",
    "Sample",
    "leaves",
]

TESTS_ALL = bool(os.environ.get("RUSHLIGHT_TEST_ALL"))

for family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{family.name}")
CHOSEN = os.environ.get("RUSHLIGHT_TEST_OPERATORS", "").split()
_GROUPS = [BY_NAME[name] for name in CHOSEN or BY_NAME]
SAMPLES = [sample for samples in _GROUPS for sample in samples]
SPOT_SAMPLES = (
    SAMPLES
    if TESTS_ALL
    else [
        max(samples, key=lambda sample: (not sample.reads_values, len(sample.differing_dtypes)))
        for samples in _GROUPS
    ]
)
