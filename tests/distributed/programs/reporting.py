"""Prints what a rank was told. With `flaky`, the last rank fails in the first attempt."""

import json
import os
import sys

prefixes = ("LOCAL_", "GROUP_", "ROLE_", "MASTER_", "TORCHELASTIC_", "RANK", "WORLD_SIZE")
told = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
if "flaky" in sys.argv:
    import torch.distributed as dist

    dist.init_process_group("gloo")
    if told["TORCHELASTIC_RESTART_COUNT"] == "0" and dist.get_rank() == dist.get_world_size() - 1:
        sys.exit(3)
    dist.barrier()
os.write(1, json.dumps(told | {"arguments": sys.argv[1:]}).encode() + b"\n")
os.write(2, f"errors of {told['RANK']}\n".encode())
