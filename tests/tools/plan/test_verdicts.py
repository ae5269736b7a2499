"""The three verdicts, the allocator's model behind them, and the savings on offer."""

import pytest

from rushlight._tools.plan.allocator import peak_of, reserved

MIB = 2**20
DEEP = """
import sys, torch
from torch import nn
from torch.utils.checkpoint import checkpoint
class Block(nn.Sequential):
    def forward(self, x):
        run = super().forward
        return checkpoint(run, x, use_reentrant=False) if "checkpointing" in sys.argv else run(x)
dtype = torch.bfloat16 if "bfloat16" in sys.argv else torch.float32
blocks = (Block(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 512)) for _ in range(12))
model = nn.Sequential(*blocks).to("cuda", dtype)
optimizer = torch.optim.AdamW(model.parameters())
while True:
    x = torch.randn(16 if "half" in sys.argv else 32, 1024, 512, device="cuda", dtype=dtype)
    model(x).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
"""


@pytest.mark.parametrize(
    ("memory", "verdict", "status"),
    [("18G", "does not fit", 1), ("20.5G", "too close to tell", 3), ("24G", "fits", 0)],
)
def test_only_a_sure_fit_exits_with_0(memory, verdict, status, script, plan):
    script(
        """
        layers = (torch.nn.Linear(4096, 4096, bias=False, device="cuda") for _ in range(64))
        net = torch.nn.Sequential(*layers)
        optimizer = torch.optim.AdamW(net.parameters())
        while True:
            net(torch.randn(2, 4096, device="cuda")).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
        "import torch\n",
    )
    done = plan("--gpu-memory", memory, status=status)
    assert (done.found["verdict"], done.found["fits"]) == (verdict, not status)
    least, most = done.found["devices"]["cuda:0"]["needs_bytes"]
    assert least < (20548 + 775) * MIB < most  # reserved on an H100, and the context there
    assert done.found["devices"]["cuda:0"]["savings"][1]["peak_bytes"] >> 30 == 16  # if fused
    assert verdict in done.out
    assert ("The largest saving is bfloat16" in done.out) == bool(status)


def test_each_saving_comes_to_what_the_changed_program_needs(script, plan):
    script("", DEEP)
    done = plan("--gpu-memory", "4G", status=1)
    assert "The largest saving is checkpointing each Sequential.*: a peak of about" in done.out
    savings = done.found["devices"]["cuda:0"]["savings"]
    assert len(savings) == 3
    for saving in savings:
        changed = plan(program=("train.py", saving["change"].split()[0])).found["devices"]["cuda:0"]
        assert saving["peak_bytes"] == pytest.approx(changed["peak_bytes"], rel=0.1), saving


def test_a_small_tensor_pins_a_large_segment():
    lives = [(1, 2, 100 * MIB), (3, 9, 2 * MIB), (4, 5, 100 * MIB)]
    assert (peak_of(lives), reserved(lives, 0)) == (102 * MIB, 200 * MIB)


def test_empty_segments_are_given_back_only_when_the_gpu_is_full():
    lives = [(1, 2, 100 * MIB), (3, 4, 150 * MIB), (5, 6, 1)]
    assert (reserved(lives, 160 * MIB), reserved(lives, 1000 * MIB)) == (152 * MIB, 252 * MIB)


def test_free_neighbours_are_joined():
    parts = [(3 + at, 10 + at % 2 * 5 + at, 25 * MIB) for at in range(4)]
    assert reserved([(1, 2, 100 * MIB), *parts, (30, 31, 100 * MIB)], 1000 * MIB) == 100 * MIB


def test_each_gpu_is_judged_and_the_worst_decides(script, plan):
    script(
        """
        wide = nn.Linear(8, 2**26, device="cuda:1")
        optimizer.add_param_group({"params": list(wide.parameters())})
        while True:
            wide(model(x[:1]).to("cuda:1")).sum().backward()
            optimizer.step()
        """
    )
    found = plan("--gpus", "2", "--gpu-memory", "4G", status=1).found
    assert [found["devices"][x]["verdict"] for x in ("cuda:0", "cuda:1")] == [
        "fits",
        "does not fit",
    ]
    assert found["devices"]["cuda:1"]["peak_bytes"] == pytest.approx(5 * 9 * 2**28, rel=0.03)


def test_fused_attention_and_the_gradient_of_a_sum_take_no_more_than_on_pytorch(script, plan):
    """The figure is that of PyTorch's `MemTracker`."""
    script(
        """
        shape, options = (1, 32, 8192, 128), {"device": "cuda", "dtype": torch.bfloat16}
        q, k, v = (torch.nn.Parameter(torch.randn(shape, **options)) for _ in range(3))
        optimizer = torch.optim.SGD([q, k, v], lr=0.1)
        while True:
            y = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            y.sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        """,
        "import torch\n",
    )
    found = plan().found["devices"]["cuda:0"]
    assert found["peak_bytes"] == pytest.approx(0.44 * 2**30, rel=0.02)
    assert found["needs_bytes"][1] > (644 + 775) * MIB  # reserved on an H100, and the context there
