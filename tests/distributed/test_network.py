"""A job listens outside its machine only if it has ranks there."""

import json
import shutil
import socket
import subprocess
import sys
import time

import pytest

from rushlight.distributed import _network
from rushlight.distributed._environment import has_several_nodes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's tables of sockets")
RUSHLIGHT = [sys.executable, "-m", "rushlight", "run"]
_KINDS = ["--net", "--uts", "--mount"]
_OWN_DEVICES = "mount -t sysfs sysfs /sys"  # where UCX looks for interfaces


def listening_at(port):
    with open("/proc/net/tcp") as table:
        rows = [line.split() for line in table]
    return [row[1][:8] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--nproc", 2], {"UCX_TLS": "all"}),
        (["--nproc", 2], {"MPIR_CVAR_CH4_NETMOD": "ofi"}),
        ([], {"mpiexec": 2}),
    ],
)
def test_local_ranks_listen_on_loopback_at_most(run, flags, options):
    assert run(*flags, "listening.py", **options).succeeded().splitlines() == ["[]"] * 2


def test_a_file_s_coordinator_is_on_loopback_and_asks_for_its_token(run, tmp_path):
    file = tmp_path / "meeting"
    file.write_text("left by an earlier job")
    first = run("uneven.py", "meet", file.as_uri(), RANK=0, WORLD_SIZE=2)
    while not file.read_text().endswith("\n"):
        assert first.poll() is None
        time.sleep(0.02)
    _, _, port, _, outside_port = json.loads(file.read_text())
    assert (listening_at(port), outside_port) == (["0100007F"], None)
    with socket.create_connection(("127.0.0.1", port)) as connection:
        link = _network.Link(connection)
        link.send(rank=1, size=2, host=_network.machine(), token="")
        assert (link.receive(60), link.is_lost) == ([], True)
    assert run("uneven.py", "meet", file.as_uri(), RANK=1, WORLD_SIZE=2).succeeded() == "1/2\n"
    assert first.succeeded() == "0/2\n"


def test_a_name_for_loopback_stays_there_unless_the_job_has_several_nodes(monkeypatch):
    found = socket.getaddrinfo("127.0.1.1", 0, type=socket.SOCK_STREAM)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
    monkeypatch.setattr(_network, "listen_everywhere", lambda port: "everywhere")
    for host, nodes in [(socket.gethostname(), 1), ("localhost", 2), ("127.0.1.1", 2)]:
        monkeypatch.setenv("GROUP_WORLD_SIZE", str(nodes))
        with _network.listen((host, 0), has_several_nodes(4)) as listener:
            assert listener.getsockname()[0] == "127.0.1.1"
    assert _network.listen(("node0", 0), has_several_nodes(4)) == "everywhere"


@pytest.fixture
def nodes(start):
    """The commands that enter two network namespaces, at 10.9.0.1 and 10.9.0.2 on one cable."""
    isolate = ["unshare", "--user", "--map-root-user", *_KINDS]
    cable = ["ip", "link", "add", "name", "end1", "type", "veth", "peer", "name", "end2"]
    has_tools = all(map(shutil.which, ["unshare", "nsenter", "ip", "hostname"]))
    trial = [*isolate, "sh", "-ec", f"{' '.join(cable)}; {_OWN_DEVICES}"]
    if not has_tools or subprocess.run(trial, check=False).returncode:
        pytest.skip("this system gives no network namespaces")

    def hold(*command):
        holder = start(*command, "sh", "-c", "echo ready; exec sleep 600")
        assert holder.stdout.readline(), holder.ended().errors
        kinds = ["--user", "--preserve-credentials", "--wd", *_KINDS]
        return holder.pid, ["nsenter", f"--target={holder.pid}", *kinds]

    _, first = hold(*isolate)
    pid, second = hold(*first, "unshare", *_KINDS)
    subprocess.run([*first, *cable, "netns", str(pid)], check=True)
    for number, enter in enumerate([first, second], 1):
        script = f"ip address add 10.9.0.{number}/24 dev end{number}; hostname 10.9.0.{number}"
        script += f"; ip link set end{number} up; ip link set lo up; {_OWN_DEVICES}"
        subprocess.run([*enter, "sh", "-ec", script], check=True)
    for enter in (first, second):  # which takes a moment
        script = "until ip link | grep -q 'end.*state UP'; do sleep 0.05; done"
        subprocess.run([*enter, "sh", "-c", script], check=True, timeout=60)
    return first, second


def test_jobs_across_two_networks(start, nodes, tmp_path):
    def commands(node):
        flags = ["--nnodes=2", "--rdzv-backend=c10d", "--rdzv-endpoint=10.9.0.1"]
        yield [*RUSHLIGHT, *flags, "uneven.py"]
        yield [*RUSHLIGHT, "uneven.py", "meet", (tmp_path / "meeting").as_uri()]
        flags = ["--nnodes=2", f"--node-rank={node}", "--master-addr=10.9.0.1", "--no-python"]
        yield [sys.executable, "-m", "torch.distributed.run", *flags, *RUSHLIGHT, "uneven.py"]

    for pair in zip(commands(0), commands(1), strict=True):
        jobs = [
            start(*nodes[node], *command, RANK=node, WORLD_SIZE=2, UCX_TLS="self,tcp")
            for node, command in enumerate(pair)
        ]
        assert [job.succeeded() for job in jobs] == ["0/2\n", "1/2\n"]
