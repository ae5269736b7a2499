"""Prints the addresses outside loopback that this rank listens on."""

import contextlib
import ipaddress
import os
import socket

import torch
import torch.distributed as dist


def listeners():
    for name in os.listdir("/dev/fd"):
        with contextlib.suppress(OSError), socket.fromfd(int(name), 0, 0) as copy:
            each = socket.socket(fileno=copy.fileno())  # which finds its family
            try:
                is_open = each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                if is_open and each.family in (socket.AF_INET, socket.AF_INET6):
                    yield each.getsockname()[:2]
            finally:
                each.detach()


inherited = set(listeners())  # such as that of MPICH's mpiexec
dist.init_process_group("gloo")
dist.all_reduce(torch.ones(2**16), group=dist.new_group())
print(
    [each for each in set(listeners()) - inherited if not ipaddress.ip_address(each[0]).is_loopback]
)
