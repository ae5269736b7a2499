"""The addition of two contributions to one derivative."""

from __future__ import annotations

import copy

from rushlight.core.primitive import PRIMITIVES
from rushlight.primitives import pointwise

# It is `add` to all but the compiler, which may reorder these sums and not those that users write.
add_derivatives = PRIMITIVES["add_derivatives"] = copy.copy(pointwise.add)
add_derivatives.plans, add_derivatives.routed_plans = {}, {}
