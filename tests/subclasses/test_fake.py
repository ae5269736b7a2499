import contextlib
import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import rushlight as torch
from rushlight import nn, optim
from rushlight._subclasses import fake_tensor
from rushlight._subclasses.fake_tensor import FakeTensor, FakeTensorMode, is_fake

HUGE = 1_000_000


def described(t):
    return t.shape, t.stride(), t.storage_offset(), t.dtype, t.device, t.requires_grad, t.is_leaf


def real_tensors():
    leaf = torch.ones(4, 3, requires_grad=True)
    with torch.no_grad():
        untracked = leaf[1:]
    return {
        "leaf": leaf,
        "computed": leaf.t() * 2,
        "view": (leaf * 2)[1:, ::2].t(),
        "untracked_view": untracked,
        "detached_view": leaf[2].detach(),
        "expanded": torch.ones(3).long().expand(2, 3),
        "parameter": nn.Parameter(torch.ones(2)),
        "meta": torch.ones(2, 3, device="meta")[1],
        "lazy_zero": torch._efficientzerotensor(2),
        "other_fake": FakeTensorMode().from_tensor(leaf)[1],
    }


@pytest.mark.parametrize("name", real_tensors())
def test_from_tensor_keeps_all_but_the_values(name):
    real, mode = real_tensors()[name], FakeTensorMode()
    fake = mode.from_tensor(real)
    assert described(fake) == described(real) and (fake._base is None) == (real._base is None)
    assert isinstance(fake, FakeTensor) and fake.fake_mode is mode
    assert isinstance(fake, nn.Parameter) == isinstance(real, nn.Parameter)
    assert mode.from_tensor(real) is mode.from_tensor(fake) is fake


def test_from_tensor_keeps_version_counters_shared_or_apart():
    real, mode = torch.ones(3).add_(1), FakeTensorMode()
    detached, data, whole = map(mode.from_tensor, (real.detach(), real.data, real))
    whole.add_(1)
    assert (whole._version, detached._version, data._version, real._version) == (2, 2, 0, 1)
    with pytest.raises(RuntimeError, match="memory that it writes"):
        data[1:].add_(whole[:2])


def test_fake_gradients_stay_out_of_real_tensors():
    real, mode = torch.ones(3, requires_grad=True), FakeTensorMode()
    real.grad = torch.zeros(3)
    (mode.from_tensor(real[1:]).sum() + mode.from_tensor(real * 2).sum()).backward()
    assert is_fake(mode.from_tensor(real).grad) and real.grad.tolist() == [0, 0, 0]


def test_a_mode_keeps_no_real_tensor_alive():
    real, mode = torch.ones(3), FakeTensorMode()
    fake = mode.from_tensor(real)
    references = weakref.ref(real), weakref.ref(real._storage_.memory)
    del real
    gc.collect()
    assert [each() for each in references] == [None, None] and is_fake(fake)


def test_reading_a_value_names_the_line():
    with FakeTensorMode():
        x = torch.ones(3)
    with pytest.raises(fake_tensor.DataDependentOutputException) as error:
        x.tolist()
    assert f"{__file__}:{error.tb.tb_lineno}" in str(error.value)
    with pytest.raises(fake_tensor.DynamicOutputShapeException):
        x.nonzero()
    with pytest.raises(RuntimeError, match="pickling"):
        pickle.dumps(x)


def test_modes_nest_and_can_be_set_aside():
    outer, inner = FakeTensorMode(), FakeTensorMode()
    with outer:
        with inner, outer, fake_tensor.unset_fake_temporarily() as aside:
            assert aside is outer and torch.ones(1).item() == 1
        with inner:
            assert torch.ones(1).fake_mode is inner
        assert torch.vmap(lambda x: x + is_fake(x))(torch.ones(1)).fake_mode is outer
    assert not is_fake(torch.ones(1)) and not is_fake(1)


def test_arrays_come_in_as_fakes():
    array = np.ones((2, 3)).T
    with FakeTensorMode():
        fakes = torch.from_numpy(array), torch.as_tensor(array)
    assert all(is_fake(x) and described(x) == described(torch.from_numpy(array)) for x in fakes)


def test_what_is_not_implemented_says_so():
    with pytest.raises(NotImplementedError, match="symbolic"):
        FakeTensorMode(shape_env=object())
    with pytest.raises(NotImplementedError, match="transform"):
        torch.vmap(FakeTensorMode().from_tensor)(torch.ones(2))
    with pytest.raises(TypeError, match="from_tensor"):
        FakeTensor(2)


@pytest.mark.parametrize("is_inside", [True, False], ids=["inside", "after"])
@pytest.mark.parametrize(
    "make",
    [
        lambda params: optim.SGD(params, momentum=0.9, nesterov=True),
        lambda params: optim.Adam(params, amsgrad=True, weight_decay=0.1),
        lambda params: optim.AdamW(params, fused=True),
    ],
    ids=["sgd", "adam", "adamw"],
)
def test_a_huge_model_trains_on_gpus_that_do_not_exist(make, is_inside):
    random_state = torch.get_rng_state()
    with FakeTensorMode() as mode:
        first = nn.Sequential(nn.Embedding(HUGE, HUGE), nn.BatchNorm1d(HUGE), nn.Dropout())
        last = nn.Sequential(nn.LayerNorm(HUGE), nn.Linear(HUGE, HUGE))
        tokens = torch.randint(HUGE, (8,), device="cuda:5")
    with mode if is_inside else contextlib.nullcontext():
        model = copy.deepcopy(nn.ModuleList([first.cuda(5), last.to("cuda:6")]))
        for fill in (nn.init.orthogonal_, nn.init.trunc_normal_, nn.init.kaiming_uniform_):
            fill(model[1][1].weight)
        params = list(model.parameters())
        optimizer = make(params)
        for _ in range(2):
            optimizer.zero_grad()
            logits = model[1](model[0](tokens).cuda(6))
            loss = nn.functional.cross_entropy(logits, tokens.cuda(6))
            (slope,) = torch.autograd.grad(loss, params[-1], create_graph=True)
            (loss + slope.square().sum()).backward()
            nn.utils.clip_grad_norm_(params, 1.0, error_if_nonfinite=True)
            nn.utils.clip_grad_value_(params, 1.0)
            optimizer.step()
            optimizer.load_state_dict(optimizer.state_dict())
        model.load_state_dict(model.half().state_dict())
    state = [value for entry in optimizer.state.values() for value in entry.values()]
    for tensor in (*params, *(param.grad for param in params), *model.buffers(), *state):
        assert isinstance(tensor, FakeTensor) and tensor.fake_mode is mode
    assert params[0].grad.device == torch.device("cuda:5")
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_fake_draws_nothing_after_its_mode_exits():
    x, random_state = FakeTensorMode().from_tensor(torch.ones(3)), torch.get_rng_state()
    drawn = torch.randn_like(x), x.normal_(), torch.bernoulli(x), torch.randint_like(x, 3)
    assert all(map(is_fake, drawn)) and torch.equal(torch.get_rng_state(), random_state)


def test_operators_and_rules_make_fake_helpers_after_the_mode_exits():
    with FakeTensorMode():
        x = torch.ones(3, 3, device="cuda:3", requires_grad=True)
    loss = torch.linalg.cholesky(torch.tril(x).masked_fill(x > 0, 1)).logsumexp(0).sum()
    assert is_fake(torch.autograd.grad(loss, x)[0])


def test_deepcopy_keeps_aliasing():
    with FakeTensorMode():
        x = torch.ones(4, device="cuda:7")
    whole, part = copy.deepcopy([x, x[1:]])
    assert described(part) == described(x[1:]) and part.fake_mode is x.fake_mode
    assert whole._storage_ is part._storage_ is not x._storage_


def test_compiled_function_follows_fakes_and_real_tensors_alike():
    function, mode = torch.compile(lambda x: x.sin() * 2), FakeTensorMode()
    for _ in range(4):
        assert not is_fake(function(torch.ones(2)))
    with mode:
        assert is_fake(function(torch.ones(2)))
    assert is_fake(function(mode.from_tensor(torch.ones(2))))
