"""Storages on a GPU that grow, are conjugated or are sent."""

from multiprocessing.reduction import ForkingPickler

import pytest

import rushlight as rl
from rushlight._core import hardware


def test_views_follow_growth_and_conjugates_write_through():
    z = rl.ones(2, dtype=rl.cfloat, device="cuda")
    assert z.device in hardware.devices
    head, view = z[:1], z.conj()
    z.resize_(4)[2:] = 5
    view.imag.fill_(2)
    assert (z.tolist(), head.tolist()) == ([1 - 2j, 1 - 2j, 5, 5], [1 - 2j])


def test_sending_is_refused_since_a_copy_would_lose_writes():
    with pytest.raises(NotImplementedError, match=r"cpu\(\)"):
        ForkingPickler.dumps(rl.ones(1, device="cuda"))
