"""Turns running Python into graphs: by recording a call, or by queueing its operations."""
