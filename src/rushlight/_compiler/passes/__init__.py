"""From a recorded graph to a schedule: lower, regroup, tile, fuse and plan memory."""
