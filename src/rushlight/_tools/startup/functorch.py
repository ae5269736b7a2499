"""`functorch`, which is installed with PyTorch, for programs that run under the alias."""

from rushlight._functional_modules import (  # noqa: F401
    FunctionalModule,
    FunctionalModuleWithBuffers,
    combine_state_for_ensemble,
    make_functional,
    make_functional_with_buffers,
)
from rushlight.func import *  # noqa: F403
