"""Generated C for the CPU."""
