import math

import pytest

from rushlight._backends.cpu import executable as on_cpu
from rushlight._compiler import tuning
from rushlight._compiler.passes.regroup import regrouping


@pytest.fixture
def always_regrouped(monkeypatch):
    """The passes run on small programs too, and what they make is kept."""
    monkeypatch.setattr(tuning, "REGROUP_MIN_WORK", 0)
    monkeypatch.setattr(tuning, "REGROUP_MAX_LEFT", math.inf)
    monkeypatch.setattr(regrouping, "_repeats_an_operand", lambda program: True)
    monkeypatch.setattr(tuning, "OUTER_MIN_ELEMENTS", 8)
    monkeypatch.setattr(tuning, "OUTER_MIN_GROWTH", 2)


@pytest.fixture
def programs(monkeypatch):
    """Each program that is built."""
    made, schedule = [], on_cpu.schedule
    monkeypatch.setattr(on_cpu, "schedule", lambda p, *rest: made.append(p) or schedule(p, *rest))
    return made
