"""Datasets, samplers and batches are PyTorch's, for the same seed."""

import collections
import types

import numpy as np
import pytest
import torch

import rushlight
from rushlight.utils import data

Pair = collections.namedtuple("Pair", "x y")
TEN = range(10)


def seeded(lib):
    return lib.Generator().manual_seed(5)


def rows(lib):
    return lib.utils.data.TensorDataset(lib.arange(10), lib.arange(20.0).view(10, 2))


ITERABLES = {
    "shuffled": lambda lib, d: d.DataLoader(rows(lib), 4, True),
    "own generator": lambda lib, d: d.DataLoader(
        TEN, 4, True, drop_last=True, generator=seeded(lib)
    ),
    "unbatched": lambda lib, d: d.DataLoader([(np.ones(2), "a", 1)], None),
    "batch sampler": lambda lib, d: d.DataLoader(TEN, batch_sampler=[[1, 2], [0]], collate_fn=sum),
    "whole batches": lambda lib, d: d.DataLoader(
        rows(lib), None, sampler=d.BatchSampler(d.SequentialSampler(TEN), 4, False)
    ),
    "long": lambda lib, d: d.RandomSampler(TEN, num_samples=23, generator=seeded(lib)),
    "replacement": lambda lib, d: d.RandomSampler(TEN, True, 40),
    "subset": lambda lib, d: d.SubsetRandomSampler([3, 5, 7, 9]),
    "weighted": lambda lib, d: d.WeightedRandomSampler([1, 2, 3, 0.5], 9),
    "weighted once": lambda lib, d: d.WeightedRandomSampler([1, 2, 3], 2, False, seeded(lib)),
    "padded share": lambda lib, d: d.DistributedSampler(TEN, 4, 3, seed=2),
    "cut share": lambda lib, d: d.DistributedSampler(TEN, 4, 1, False, drop_last=True),
    "tiny share": lambda lib, d: d.distributed.DistributedSampler(range(2), 7, 6),
    "split": lambda lib, d: d.DataLoader(d.random_split(rows(lib), [3, 7])[1], 4),
    "fractions": lambda lib, d: d.random_split(TEN, [0.35, 0.35, 0.3], seeded(lib))[0],
    "joined": lambda lib, d: d.Subset(TEN, [4, 2]) + d.ConcatDataset([range(2), [], "ab"]),
    "stacked": lambda lib, d: d.DataLoader(d.StackDataset(a=TEN, b=rows(lib)), 6),
}


@pytest.mark.parametrize("name", ITERABLES)
def test_two_epochs(name):
    def run(lib):
        lib.manual_seed(0)
        iterable = ITERABLES[name](lib, lib.utils.data)
        first = list(iterable)
        getattr(iterable, "set_epoch", int)(1)
        return repr((len(iterable), first, list(iterable), lib.rand(1)))

    assert run(rushlight) == run(torch)


@pytest.mark.parametrize(
    "sample",
    [
        {"a": (1, 2.0, True), "b": ["text", b"bytes"]},
        Pair(np.eye(2, dtype=np.int16).T, np.float32(1)),
        collections.OrderedDict(a=np.float64(1), b=np.array(3), c=np.bool_(True)),
        types.MappingProxyType({"a": range(2)}),
        collections.deque([1, np.str_("a")]),
    ],
)
def test_collate_and_convert(sample):
    assert repr(data.default_collate([sample] * 2)) == repr(
        torch.utils.data.default_collate([sample] * 2)
    )
    assert repr(data.default_convert(sample)) == repr(torch.utils.data.default_convert(sample))


def test_collation_can_be_extended(monkeypatch):
    from rushlight.utils.data._utils import collate

    monkeypatch.setitem(collate.default_collate_fn_map, type(None), lambda batch, **_: "none")
    assert collate.default_collate([[None], [None]]) == ["none"]


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda d: d.DataLoader(TEN, 0)),
        (ValueError, lambda d: d.DataLoader([], shuffle=True)),
        (ValueError, lambda d: d.DataLoader(TEN, shuffle=True, sampler=TEN)),
        (ValueError, lambda d: d.DataLoader(TEN, 2, batch_sampler=[])),
        (ValueError, lambda d: d.DataLoader(TEN, None, drop_last=True)),
        (ValueError, lambda d: d.DataLoader(TEN, num_workers=-1)),
        (ValueError, lambda d: d.DataLoader(TEN, persistent_workers=True)),
        (ValueError, lambda d: d.DataLoader(d.ChainDataset([]), shuffle=True)),
        (ValueError, lambda d: setattr(d.DataLoader(TEN), "batch_size", 2)),
        (ValueError, lambda d: d.random_split(TEN, [3, 3])),
        (ValueError, lambda d: d.DistributedSampler(TEN, 2, 2)),
        (ValueError, lambda d: d.ConcatDataset([TEN])[-11]),
        (NotImplementedError, lambda d: d.Dataset()[0]),
        (NotImplementedError, lambda d: iter(d.Sampler())),
        (TypeError, lambda d: d.IterableDataset()),
        (TypeError, lambda d: d.default_collate([None])),
        (TypeError, lambda d: d.default_collate([np.array(["a"])])),
        (RuntimeError, lambda d: d.default_collate([[1], [1, 2]])),
        (RuntimeError, lambda d: d.default_collate([np.ones(1), np.ones(2)])),
    ],
)
def test_errors(error, call):
    for library in (torch, rushlight):
        with pytest.raises(error):
            call(library.utils.data)


def test_names_in_the_submodules():
    from rushlight.utils.data import dataloader, dataset, sampler

    for module in (dataloader, dataset, sampler):
        assert all(getattr(module, name) is getattr(data, name) for name in module.__all__)
    wrapper = dataloader.ExceptionWrapper((KeyError, KeyError("key"), None), "elsewhere")
    with pytest.raises(KeyError, match="elsewhere"):
        wrapper.reraise()


def test_rows_gathered_at_once_are_the_stacked_rows():
    x = rushlight.rand(3, 6).requires_grad_()
    dataset = data.Subset(data.TensorDataset(x.t(), rushlight.arange(6)), [5, -2, 0, 0])
    (quick,), (plain,) = (
        data.DataLoader(dataset, 4, collate_fn=join)
        for join in (None, lambda samples: data.default_collate(samples))
    )
    for batch in (quick, plain):
        batch += rushlight.autograd.grad(batch[0].square().sum(), x)
    assert [(t.tolist(), t.stride()) for t in quick] == [(t.tolist(), t.stride()) for t in plain]
    with pytest.raises(IndexError):
        list(data.DataLoader(dataset.dataset, sampler=[6]))


def test_subclass_of_subset_is_asked_for_each_sample():
    class Doubled(data.Subset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

    assert next(iter(data.DataLoader(Doubled(TEN, [1, 2]), 2))).tolist() == [2, 4]


def test_pinned_batches_and_a_default_gpu(gpus):
    (batch,) = data.DataLoader([{"x": [1]}], pin_memory=True)
    assert batch["x"][0].is_pinned()
    with rushlight.device("cuda"):
        assert sorted(next(iter(data.DataLoader(TEN, 10, True))).tolist()) == list(TEN)
