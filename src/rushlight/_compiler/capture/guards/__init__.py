"""Decides when a recorded call may stand in for a new one: when all that it read is unchanged."""
