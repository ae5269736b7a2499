"""What prints, builds and runs kernels on each kind of device."""
