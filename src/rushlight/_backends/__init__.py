"""What prints, builds and runs kernels on each kind of device."""

from rushlight._backends import simulated

simulated.simulate_from_environment()
