"""From a recorded graph to running code: lower, tile, fuse, plan memory, render, build."""
