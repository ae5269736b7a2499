"""The flags of `torchrun`, and the job that they describe."""

from __future__ import annotations

import argparse
import functools
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from rushlight._tools.ranks.logs import LogOptions, parse_streams
from rushlight.distributed._environment import cluster_ranks

_MAX_RANKS = 256
_PORTS = {"static": 29500, "c10d": 29400}
_SECONDS_TO_MEET = 600.0
_SECONDS_TO_SAVE = 30.0
_RENDEZVOUS_HINTS = {
    *("read_timeout", "close_timeout", "last_call_timeout", "heartbeat_timeout"),
    *("keep_alive_interval", "keep_alive_max_attempt", "use_libuv"),
}
_UNSUPPORTED = [
    *("--numa-binding", "--virtual-local-rank", "--logs-specs", "--event-log-handler"),
    *("--duplicate-stdout-filters", "--duplicate-stderr-filters"),
]


@dataclass(frozen=True)
class Job:
    """One node's view of a job."""

    count: int  # of ranks on this node
    nodes: int
    node: int | None  # None if the head is to number the nodes
    endpoint: tuple[str, int]
    is_head: bool | None  # None for whichever can listen at the endpoint first
    master_addr: str | None  # for scripts, if not the endpoint's host
    run_id: str
    role: str
    restarts: int
    seconds_to_meet: float
    seconds_to_save: float
    signals: tuple[int, ...]  # to pass on, besides the usual ones
    is_python: bool
    passes_local_rank: bool
    logs: LogOptions


def _number(text: str, least: int = 0, most: int = 2**31) -> int:
    if not text.isdecimal() or not least <= int(text) <= most:
        raise ValueError(f"must be a whole number from {least} to {most}, not {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    if not float(text) >= 0:
        raise ValueError(f"must be a number of seconds, not {text!r}")
    return float(text)


def _count(text: str) -> int | str:
    return text if text in ("auto", "cpu", "gpu") else _number(text, 1, _MAX_RANKS)


def _nodes(text: str) -> int:
    least, _, most = text.partition(":")
    if _number(least, 1) != _number(most or least, 1):
        raise ValueError(f"a job cannot grow or shrink, so give one number of nodes, not {text}")
    return int(least)


def _backend(text: str) -> str:
    if text not in _PORTS:
        raise ValueError(f"{text!r} is not implemented; use c10d, which needs no other server")
    return text


def _address(text: str) -> tuple[str, int | None]:
    url = urlsplit(f"//{text.strip()}")
    if text and (not url.hostname or url.netloc != text.strip()):
        raise ValueError(f"must be HOST or HOST:PORT, not {text!r}")
    return url.hostname or "", url.port


def _settings(text: str) -> dict[str, float]:
    settings: dict[str, float] = {}
    for pair in filter(str.strip, text.split(",")):
        key, _, value = (each.strip() for each in pair.partition("="))
        if key in ("timeout", "join_timeout"):
            settings["timeout"] = _seconds(value)
        elif key == "is_host":
            settings[key] = _truth(value)
        elif key not in _RENDEZVOUS_HINTS:
            raise ValueError(f"{key!r} is not implemented, but timeout and is_host are")
    return settings


def _truth(text: str) -> bool:
    yes, no = ("1", "true", "t", "yes", "y"), ("0", "false", "f", "no", "n")
    if text.lower() not in yes + no:
        raise ValueError(f"must be true or false, not {text!r}")
    return text.lower() in yes


def _ranks(text: str) -> frozenset[int]:
    return frozenset(_number(each.strip()) for each in text.split(",") if text)


def _signals(text: str) -> tuple[int, ...]:
    known = {each.name: each for each in signal.Signals if each.name not in ("SIGKILL", "SIGSTOP")}
    names = [each.strip() for each in text.split(",")]
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"{unknown[0]!r} is no signal that can be passed on")
    return tuple(known[name] for name in names)


_port = functools.partial(_number, most=2**16 - 1)
# Each flag's names, how it is read, what its value is called, and its help. Switches have no value.
_FLAGS: list[tuple[str, Callable[[str], object], str | None, str | None]] = [
    ("--nproc-per-node --nproc", _count, "N", "start N ranks here; or gpu, cpu or auto"),
    ("--nnodes --nnode", _nodes, "N", "the number of nodes, each of which runs this command"),
    ("--node-rank", _number, "N", "this node's number, for the static rendezvous"),
    ("--master-addr", str, "HOST", "the address of node 0"),
    ("--master-port", _port, "PORT", "a free port there (default: 29500)"),
    ("--rdzv-backend", _backend, "NAME", "static (the default), or c10d to number the nodes"),
    ("--rdzv-endpoint", _address, "HOST:PORT", "where the nodes meet"),
    ("--rdzv-id", str, "ID", "the job's name, which all nodes must give"),
    ("--rdzv-conf", _settings, "KEY=VALUE,...", "timeout, in seconds, and is_host"),
    ("--standalone", _truth, None, "one node, whatever the rendezvous flags say"),
    ("--max-restarts", _number, "N", "start all ranks again, up to N times, when one fails"),
    ("--no-python", _truth, None, "the program is a command, not a Python script"),
    ("--log-dir", str, "FOLDER", "where the files of --redirects and --tee go"),
    ("--redirects -r", parse_streams, "STREAMS", "into files: 1 output, 2 errors, 3 both"),
    ("--tee -t", parse_streams, "STREAMS", "into files, and shown with each rank's number"),
    ("--local-ranks-filter", _ranks, "RANKS", "show only these ranks' output, as in 0,1"),
    ("--shutdown-timeout", _seconds, "SECONDS", None),
    ("--signals-to-handle", _signals, "NAMES", None),
    ("--local-addr", str, "HOST", None),
    ("--role", str, "NAME", None),
    ("--monitor-interval", _seconds, "SECONDS", None),
    ("--start-method", str, "NAME", None),
    ("--run-path", _truth, None, None),
    ("--use-env", _truth, None, None),
]


def _spellings(names: list[str]) -> list[str]:
    return list(dict.fromkeys([*names, *(name[:2] + name[2:].replace("-", "_") for name in names)]))


def _destination(names: str) -> str:
    return names.split()[0][2:].replace("-", "_")


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "ranks for torch.distributed", "These are torchrun's flags, also with _ in place of -."
    )
    for names, _, metavar, summary in _FLAGS:
        how: dict[str, Any] = {"metavar": metavar}
        if metavar is None:
            how = {"action": "store_const", "const": "1"}
        shown = names.split()
        group.add_argument(*shown, help=summary or argparse.SUPPRESS, **how)
        if others := _spellings(shown)[len(shown) :]:
            group.add_argument(*others, dest=_destination(names), help=argparse.SUPPRESS, **how)
    for name in _spellings(_UNSUPPORTED):
        group.add_argument(name, nargs="?", action=_Unsupported, help=argparse.SUPPRESS)
    group.add_argument("--module", dest="is_module", action="store_true", help=argparse.SUPPRESS)
    # For `torch.distributed.run` and `launch`, which start a rank even without any flag.
    group.add_argument(
        "--as", dest="launcher", choices=["torchrun", "launch"], help=argparse.SUPPRESS
    )


class _Unsupported(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        parser.error(f"torchrun's {self.option_strings[0]} is not implemented")


def _values(options: argparse.Namespace) -> dict[str, Any]:
    """The flags that are given. As for `torchrun`, PET_NNODES stands in for --nnodes, and so on."""
    values = {}
    for names, parse, _, _ in _FLAGS:
        name = _destination(names)
        source, text = names.split()[0], getattr(options, name)
        if text is None:
            text = os.environ.get(source := f"PET_{name.upper()}")
        if text is not None:
            try:
                values[name] = parse(text)
            except ValueError as error:
                raise ValueError(f"{source}: {error}") from None
    return values


def job_of(options: argparse.Namespace) -> Job | None:
    """None if no flag asks for ranks. Raises `ValueError` for flags that do not fit together."""
    texts = [getattr(options, _destination(names)) for names, *_ in _FLAGS]
    if options.launcher is None and all(each is None for each in texts):
        return None
    given = _values(options)
    nodes, backend = given.get("nnodes", 1), given.get("rdzv_backend", "static")
    if given.get("standalone") and nodes > 1:
        raise ValueError(f"--standalone is for one node, but --nnodes is {nodes}")
    is_python = not given.get("no_python") or bool(given.get("run_path"))
    if options.is_module and not is_python:
        raise ValueError("-m runs a Python module, so leave out --no-python")
    node = _node(given, nodes) if backend == "static" or nodes == 1 else None
    settings = given.get("rdzv_conf", {})
    is_head = settings.get("is_host") if node is None else node == 0
    return Job(
        count=_ranks_here(given.get("nproc_per_node", 1), options.gpus),
        nodes=nodes,
        node=node,
        endpoint=_endpoint(given, nodes, backend),
        is_head=is_head,
        master_addr=given.get("local_addr") if backend == "c10d" else None,
        run_id=given.get("rdzv_id", "none"),
        role=given.get("role", "default"),
        restarts=given.get("max_restarts", 0),
        seconds_to_meet=settings.get("timeout", _SECONDS_TO_MEET),
        seconds_to_save=given.get("shutdown_timeout", _SECONDS_TO_SAVE),
        signals=given.get("signals_to_handle", ()),
        is_python=is_python,
        passes_local_rank=options.launcher == "launch" and not given.get("use_env"),
        logs=LogOptions(*map(given.get, ("log_dir", "redirects", "tee", "local_ranks_filter"))),
    )


def _node(given: dict[str, Any], nodes: int) -> int:
    if nodes == 1 and (given.get("standalone") or given.get("rdzv_backend") == "c10d"):
        return 0
    cluster = cluster_ranks()
    node: int = given.get("node_rank", cluster.rank if cluster and cluster.size == nodes else 0)
    if node >= nodes:
        raise ValueError(f"--node-rank must be below --nnodes, which is {nodes}, but it is {node}")
    return node


def _endpoint(given: dict[str, Any], nodes: int, backend: str) -> tuple[str, int]:
    host, port = given.get("rdzv_endpoint", ("", None))
    if port == 0 and nodes > 1:
        raise ValueError("several nodes need a port in --rdzv-endpoint that is not 0")
    if not host or (port is None and backend == "static"):
        inherited = os.environ.get("MASTER_PORT") or "0"
        port = given.get("master_port") or (int(inherited) if inherited.isdecimal() else 0)
    host = host or given.get("master_addr") or os.environ.get("MASTER_ADDR") or "127.0.0.1"
    if not 0 <= (port or 0) < 2**16:
        raise ValueError(f"MASTER_PORT must be from 1 to 65535, not {port}")
    return host.strip("[]"), port or _PORTS[backend]


def _ranks_here(count: int | str, simulated_gpus: int | None) -> int:
    if isinstance(count, int):
        return count
    from rushlight import cuda

    gpus = (
        0 if count == "cpu" else cuda.device_count() if simulated_gpus is None else simulated_gpus
    )
    if count == "gpu" and not gpus:
        raise ValueError("--nproc-per-node gpu needs a GPU, and there is none")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return gpus or min(cores or 1, _MAX_RANKS)
