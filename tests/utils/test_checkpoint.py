"""Checkpoints, and the hooks for saved tensors that they are built on."""

import pytest

import rushlight as rl
from rushlight import nn
from rushlight.autograd import grad
from rushlight.autograd.graph import save_on_cpu, saved_tensors_hooks
from rushlight.testing import assert_close
from rushlight.utils import checkpoint as checkpoints
from rushlight.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential
from tests.compiler.replaying import assert_replay_agrees


def chain(x):
    for _ in range(10):
        x = x.sin()
    return x.sum()


def test_a_checkpoint_and_save_on_cpu_leave_the_gpu_free(gpus):
    x = rl.rand(1024, device="cuda", requires_grad=True)
    before = rl.cuda.memory_allocated()
    with save_on_cpu():
        offloaded = chain(x)
    recomputed = checkpoint(chain, x, use_reentrant=False)
    assert rl.cuda.memory_allocated() - before < x.numel() * 4
    assert_close([grad(offloaded, x), grad(recomputed, x)], [grad(chain(x), x)] * 2)


def test_hooks_choose_the_values_and_the_tape_keeps_the_history():
    x = rl.tensor(2.0, requires_grad=True)
    with saved_tensors_hooks(lambda tensor: tensor.item(), rl.tensor):
        y = x.exp() * x
    (first,) = grad(y, x, create_graph=True)
    assert_close(grad(first, x)[0], 4 * x.detach().exp())


@pytest.mark.parametrize("reentrant", [False, True])
def test_segments_give_the_plain_gradients_with_dropout_and_autocast(reentrant):
    net = nn.Sequential(*(layer for _ in range(3) for layer in (nn.Linear(4, 4), nn.Dropout())))

    def gradients(run):
        rl.manual_seed(0)
        net.zero_grad()
        with rl.autocast("cpu"):
            loss = run(rl.ones(5, 4, requires_grad=True)).sum()
        loss.backward()
        return [each.grad for each in net.parameters()]

    assert_close(gradients(lambda x: checkpoint_sequential(net, 3, x, reentrant)), gradients(net))


def test_a_derivative_inside_the_block_and_a_batch_of_gradients():
    def slope(x):
        return grad(chain(x), x, create_graph=True)[0]

    x = rl.rand(3, requires_grad=True)
    results = checkpoint(slope, x, use_reentrant=False), slope(x)
    assert_close(*(grad(each, x, rl.eye(3), is_grads_batched=True) for each in results))


@pytest.mark.parametrize(("early_stop", "ends"), [(True, 1), (False, 2)])
def test_recomputing_stops_once_all_is_saved(early_stop, ends):
    x, reached = rl.rand(3, requires_grad=True), []

    def block(x):
        reached.append(y := chain(x))
        return y

    y = checkpoint(block, x, use_reentrant=False, early_stop=early_stop)
    assert_close(grad(y, x), grad(chain(x), x))
    assert len(reached) == ends


def test_a_block_that_changes_is_an_error():
    x, sizes = rl.rand(3, requires_grad=True), [3, 2]
    with pytest.raises(CheckpointError):
        checkpoint(lambda x: chain(x[: sizes.pop()]), x, use_reentrant=False).backward()
    loss = checkpoint(chain, y := x.clone(), use_reentrant=False)
    y.add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
    with pytest.raises(RuntimeError, match="use_reentrant=False"):
        grad(checkpoints.CheckpointFunction.apply(chain, True, x), x)


def test_a_step_with_a_checkpoint_replays():
    def step(x):
        return grad(checkpoint(chain, x, use_reentrant=False), x)

    assert_replay_agrees(step, lambda: [rl.rand(4, requires_grad=True)])


def test_the_helpers_for_hand_written_checkpoints(gpus):
    x = rl.ones(2, device="cuda:1", requires_grad=True)
    states = checkpoints.get_device_states(*checkpoints.detach_variable((x, 3)))
    first = rl.rand_like(x)
    checkpoints.set_device_states(*states)
    assert rl.equal(rl.rand_like(x), first) and rl.autograd._is_checkpoint_valid()
