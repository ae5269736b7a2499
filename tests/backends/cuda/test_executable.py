import math

import pytest

import rushlight as rl
from rushlight import nn
from rushlight._compiler.capture.function import compiled_behind
from rushlight.compiler import CompileWarning
from rushlight.testing import assert_close
from tests.compiler.deferring import assert_deferral_agrees, counted
from tests.compiler.replaying import assert_sizes_agree, body_runs, replayed


def slope(y, x):
    return rl.autograd.grad(y.sum(), x, create_graph=True)[0]


def pinn(device):
    net = nn.Sequential(nn.Linear(2, 12), nn.Tanh(), nn.Linear(12, 12), nn.Tanh(), nn.Linear(12, 1))

    def loss(x):
        u = net(x := x.to(device).requires_grad_())
        first = slope(u, x)
        residual = first[:, 1:] + u * first[:, :1] - 0.1 * slope(first[:, 0], x)[:, :1]
        residual = residual + 0.1 * slope(slope(first[:, 1], x)[:, 1], x)[:, :1]
        return (residual - 1).square().mean()

    return net.to(device), loss, (1500, 2)


def convolutional(device):
    layers = (
        nn.Conv2d(2, 4, 3, padding=1, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2),
    )
    net = nn.Sequential(*layers, nn.Conv2d(4, 4, 2, groups=2), nn.AvgPool2d(2), nn.Flatten())
    labels = rl.randint(4, (5,)).to(device)
    loss = lambda x: nn.functional.cross_entropy(net(x.to(device)), labels)
    return net.to(device), loss, (5, 2, 6, 6)


def attending(device):
    net = nn.Sequential(nn.Embedding(7, 8), nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu"))
    return net.to(device), lambda x: net((x * 7).long().to(device))[..., 0].square().mean(), (4, 3)


def trained(make, device, speed_up, steps=10):
    rl.manual_seed(0)
    net, loss_of, shape = make(device)
    optimizer = rl.optim.Adam(net.parameters(), lr=0.01, eps=1e-3)
    scheduler = rl.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)

    def step(x):
        optimizer.zero_grad()
        (loss := loss_of(x)).backward()
        optimizer.step()
        return loss.detach()

    fast, losses = speed_up(step), []
    for _ in range(steps):
        with body_runs(step) as runs:
            losses.append(fast(rl.rand(shape)).item())
        scheduler.step()
    state = [*net.state_dict().values(), *(each["step"] for each in optimizer.state.values())]
    return (losses, [each.cpu() for each in state]), fast, bool(runs)


@pytest.mark.parametrize("make", [pinn, convolutional, attending])
def test_training_on_a_gpu_is_the_cpus_compiled_and_deferred(make):
    expected, _, _ = trained(make, "cpu", lambda step: step)
    results, _, ran_python = trained(make, "cuda", lambda step: rl.compile(step, fullgraph=True))
    assert_close(results, expected, rtol=1e-3, atol=1e-4)
    assert not ran_python
    with counted() as accounts:
        results, _, _ = trained(make, "cuda", lambda step: step)
    assert_close(results, expected, rtol=1e-3, atol=1e-4)
    assert accounts.segments["built"] >= 2


def test_a_step_is_one_graph_between_one_copy_each_way(emulation):
    _, fast, _ = trained(pinn, "cuda", rl.compile, steps=10)
    x, counts = rl.rand(1500, 2), emulation.device.counts
    before = counts.copy()
    fast(x)
    spent = counts - before
    del spent["allocations"]
    assert spent == {"uploads": 1, "graphs": 1, "downloads": 1, "waits": 1}
    assert "kernels in one CUDA graph" in rl.explain(fast) and "Regrouping" in rl.explain(fast)


def test_draws_are_eagers_and_stay_in_the_graph():
    def function(x):
        rl.rand(3, device="cuda")
        return nn.functional.dropout(x) + rl.randn_like(x) * rl.randint(9, (40,), device="cuda")

    def with_a_library_draw(x):
        return function(x) + rl.poisson(x) + rl.randperm(40, device="cuda") + rl.rand(())

    x = rl.rand(40).cuda()
    for each in (with_a_library_draw, function):
        fast, results = replayed(each, lambda: [x]), []
        for run in (fast, each):
            rl.manual_seed(3)
            results.append([run(x), run(x), rl.rand(2, device="cuda")])
        assert_close(*results)
        assert not rl.equal(*results[0][:2])
    assert "(eager)" not in rl.explain(fast) and "no C form" not in rl.explain(fast)


def test_a_failed_check_writes_nothing_before_eager_raises():
    total, count = rl.zeros(2, device="cuda"), rl.zeros(())

    def function(index):
        picked = rl.arange(4.0, device="cuda")[index].cumsum(0)
        total.add_(picked)
        count.add_(1)

    fast = replayed(function, lambda: [rl.tensor([1, 2]).cuda()])
    calls = count.item()
    with pytest.raises(IndexError, match="out of bounds"):
        fast(rl.tensor([1, 4]).cuda())
    fast(rl.tensor([0, 0]).cuda())
    assert (total.tolist(), count.item()) == ([calls, 3 * calls], calls + 1)


def test_a_regrouped_step_keeps_what_is_not_finite():
    net, loss_of, shape = pinn("cuda")
    function = lambda x: rl.autograd.grad(loss_of(x), list(net.parameters()))
    fast, x = replayed(function, lambda: [rl.rand(shape)]), rl.rand(shape)
    x[7, 0] = math.inf
    assert_close(fast(x), function(x), equal_nan=True, rtol=1e-3, atol=1e-5)


def test_library_calls_run_between_graphs():
    def function(x):
        product = (x * 2) @ x.T
        return rl.linalg.cholesky(product[:5, :5] + 1).sum() + product.sort(1).values[:, -1]

    x = rl.rand(26, 51)
    fast = replayed(function, lambda: [rl.rand_like(x).cuda()])
    assert_close(fast(x.cuda()).cpu(), function(x), rtol=1e-4, atol=1e-3)
    assert "cholesky" in rl.explain(fast).partition("no C form")[2]


def test_overlapping_arguments_and_views_are_written_in_place():
    def function(a, b):
        a[1:].mul_(b[:-1].clone())
        return b.t().sum(1).cpu()

    def make_args(device):
        block = rl.arange(20.0, device=device).view(5, 4)
        return [block[:4], block[1:]]

    fast, ours, theirs = replayed(function, lambda: make_args(0)), make_args(0), make_args("cpu")
    assert_close([fast(*ours), ours[0].cpu()], [function(*theirs), theirs[0]])


def test_a_step_on_two_gpus_warns_and_runs(second_gpu):
    fast, x = rl.compile(lambda x: (x.cuda(1) * 2).cuda(0) + x), rl.ones(3, device="cuda")
    with pytest.warns(CompileWarning, match="one GPU"):
        assert all(fast(x).tolist() == [3] * 3 for _ in range(8))


def test_sizes_may_change_compiled_and_deferred():
    weight = rl.randn(3, 5, device="cuda")

    def function(x):
        x = x.cuda().requires_grad_()
        y = (x[x[:, 0] > -1] @ weight).softmax(0).amax(1) + rl.rand((), device="cuda")
        return (slope(y * rl.arange(len(y), device="cuda"), x) / len(x)).detach().cpu()

    sizes, make_args = [20, 31, 25, 300, 9, 64], lambda size: [rl.randn(size, 3)]
    assert assert_sizes_agree(function, make_args, sizes) >= 3
    program = lambda: [function(*make_args(size)).tolist() for size in sizes]
    assert assert_deferral_agrees(program, rtol=1e-4, atol=1e-5).segments["built"] >= 3


def test_only_the_latest_recordings_keep_their_arenas(monkeypatch):
    monkeypatch.setattr("rushlight._compiler.tuning.KEPT_GPU_BYTES", 0)
    function = lambda x: (y := x.exp()).cumsum(0).sum() + y.amax()
    fast = rl.compile(function, dynamic=False)
    for size in (50, 51, 52, 53, 50):
        replayed(function, lambda size=size: [rl.ones(size, device="cuda")], fast)
    entries = compiled_behind(fast).cache.entries
    assert [x.executable._program.arena is not None for x in entries] == [True, True, False, False]
