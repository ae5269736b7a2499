"""`rushlight run` as a launcher of ranks, on one node or several, with `torchrun`'s flags."""
