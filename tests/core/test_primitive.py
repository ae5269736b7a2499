"""Plans are cached, and what other layers know of them lasts as long."""

import gc
import weakref

import rushlight as rl
from rushlight._core import primitive
from rushlight._primitives import pointwise


def test_a_table_forgets_a_plan_that_leaves_the_cache(monkeypatch):
    monkeypatch.setattr(primitive, "MAX_PLANS", 32)
    monkeypatch.setattr(pointwise.tanh, "plans", {})
    monkeypatch.setattr(primitive, "_TABLES", list(primitive._TABLES))
    table, value = primitive.plan_table(), lambda: None
    plan = pointwise.tanh.plan((rl.ones(1)._spec_,))
    alive = weakref.ref(primitive.remember(table, plan, value))
    del value
    assert plan in table
    for size in range(2, 40):
        rl.ones(size, requires_grad=True).tanh()
    gc.collect()
    assert not table and alive() is None
    primitive.remember(table, plan, 1)
    assert not table
    assert all(plan not in each for each in primitive._TABLES)
