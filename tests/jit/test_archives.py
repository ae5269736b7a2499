"""What PyTorch's `jit.save` wrote loads as ordinary modules, and gives PyTorch's results."""

import copy
import functools
import io
import math
import pickle

import pytest
import torch

import rushlight
from rushlight.testing import assert_close
from tests.compiler.replaying import WARM_UP, body_runs
from tests.jit import models
from tests.jit.archives import QUIET, assert_same, edited, in_both
from tests.samples import SPOT_SAMPLES, leaves

pytestmark = pytest.mark.filterwarnings(*QUIET)
CASES = [
    pytest.param(cls, how, id=f"{how} {cls.__name__}")
    for cls in models.NETWORKS
    for how in ("script", "trace")
    if (cls, how) != (models.Forces, "trace")
]


def inputs(library, cls, seed=0):
    library.manual_seed(seed)
    return library.rand(models.NETWORKS.get(cls, (2, 3)), dtype=library.float64)


@functools.cache
def archive(cls, how="script"):
    torch.manual_seed(0)
    model = cls().double()
    if how == "script":
        return torch.jit.script(model).save_to_buffer()
    return torch.jit.trace(model, inputs(torch, cls), check_trace=False).save_to_buffer()


def trained(library, model, cls, steps, prepare=lambda step: step):
    optimizer = library.optim.SGD(model.parameters(), 0.01)

    def step(x):
        optimizer.zero_grad()
        (loss := model(x).sin().sum()).backward()
        optimizer.step()
        return loss.detach()

    step = prepare(step)
    return [step(inputs(library, cls, seed)) for seed in range(steps)], dict(model.state_dict())


@pytest.mark.parametrize(("cls", "how"), CASES)
def test_networks_train_and_infer(cls, how):
    theirs, ours = in_both(archive(cls, how))
    assert [name for name, _ in ours.named_modules()] == [n for n, _ in theirs.named_modules()]
    assert len(list(ours.parameters())) == len(list(cls().parameters()))
    with torch.jit.optimized_execution(False):
        assert_same(trained(rushlight, ours, cls, 2), trained(torch, theirs, cls, 2))
        needs_grad = cls is models.Forces
        with torch.set_grad_enabled(needs_grad), rushlight.set_grad_enabled(needs_grad):
            assert_same(ours.eval()(inputs(rushlight, cls)), theirs.eval()(inputs(torch, cls)))


@pytest.mark.parametrize(
    ("cls", "how"),
    [(models.ConvNet, "trace"), (models.ConvNet, "script"), (models.Attention, "trace"),
     (models.Recurrent, "script"), (models.Forces, "script")],
)  # fmt: skip
def test_training_steps_compile(cls, how):
    eager, compiled = (rushlight.jit.load(io.BytesIO(archive(cls, how))) for _ in range(2))
    whole = functools.partial(rushlight.compile, fullgraph=True)
    with body_runs(type(compiled).forward) as runs:
        actual = trained(rushlight, compiled, cls, WARM_UP + 2, whole)
    assert_close(actual, trained(rushlight, eager, cls, WARM_UP + 2))
    assert len(runs) <= WARM_UP


def test_compiled_inference_in_a_caller_that_uses_getattr():
    theirs, ours = (each.eval() for each in in_both(archive(models.Attention)))
    compiled = rushlight.compile(lambda x, name: getattr(ours, name)(x), fullgraph=True)
    with torch.no_grad(), rushlight.no_grad():
        for seed in range(WARM_UP):
            x, y = (inputs(each, models.Attention, seed) for each in (rushlight, torch))
            assert_same(compiled(x, "forward"), theirs(y))


def test_compiled_calls_still_change_a_modules_lists():
    ours = rushlight.jit.load(io.BytesIO(archive(models.Language)))
    compiled = rushlight.compile(ours.note)
    for _ in range(WARM_UP):
        compiled(rushlight.ones(3))
    assert ours.seen == [3] * WARM_UP


def test_compiled_calls_follow_attributes():
    eager, model = (rushlight.jit.load(io.BytesIO(archive(models.Language))) for _ in range(2))
    compiled, x = rushlight.compile(model), inputs(rushlight, models.Language)
    for step in range(WARM_UP + 2):
        eager.table["é"] = model.table["é"] = float(step > WARM_UP)
        actual, expected = compiled(x), eager(x)
        assert_close(actual.values, expected.values)
        assert actual.notes == expected.notes


def test_arithmetic_on_numbers_compiles():
    def scale(x):
        sizes = [float(each) for each in x.shape]
        return x * math.sqrt(sum(sizes) / len(sizes)) + math.floor(math.log(sizes[0], 2))

    theirs, ours = in_both(torch.jit.script(scale).save_to_buffer())
    compiled = rushlight.compile(ours, fullgraph=True)
    for rows in [2] * WARM_UP + [5, 9]:
        assert_same(compiled(rushlight.ones(rows, 3)), theirs(torch.ones(rows, 3)), 1e-6)


def test_traced_sizes_follow_the_input():
    def fold(x):
        rows, changed = x.size(0), x.size(1)
        changed += 1
        return x.view(rows // 2, -1)[: rows - 3] * rows, x.new_ones(changed, -rows % 4 + x.numel())

    theirs, ours = in_both(torch.jit.trace(fold, torch.ones(4, 2)).save_to_buffer())
    assert_same(ours(rushlight.ones(6, 3)), theirs(torch.ones(6, 3)))


def test_transforms():
    model = rushlight.jit.load(io.BytesIO(archive(models.Attention, "trace")))
    x = inputs(rushlight, models.Attention).requires_grad_()
    slope = rushlight.func.grad(lambda x: model(x).sin().sum())
    assert_close(
        rushlight.vmap(slope)(rushlight.stack([x * 2, x]))[1],
        rushlight.autograd.grad(model(x).sin().sum(), x)[0],
    )


def language(library, model):
    x = inputs(library, models.Language)
    first = model(x)
    return (
        (first.values, first.notes), tuple(model(x, extra=[7], bias=x * 500)), model.limit,
        model.cast(x), model.cast(x, library.float64), model.numbers(-7, 2.5),
        model.text(" b a c"), getattr(model.layers, "a-b")(x), model.original_name,
    )  # fmt: skip


def through(save, load, **options):
    def carry(model):
        save(model, file := io.BytesIO())
        return load(io.BytesIO(file.getvalue()), **options)

    return carry


COPIES = {
    "itself": lambda model: model,
    "deepcopy": copy.deepcopy,
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "save": through(rushlight.save, rushlight.load, weights_only=False),
    "jit.save": through(rushlight.jit.save, rushlight.jit.load),
}


@pytest.mark.parametrize("how", COPIES)
def test_constructs_of_the_language(how):
    theirs, ours = in_both(archive(models.Language))
    ours = COPIES[how](ours)
    assert isinstance(ours, rushlight.jit.ScriptModule)
    assert_same(language(rushlight, ours), language(torch, theirs))
    with pytest.raises(rushlight.jit.Error, match="ValueError: 1 dimensions"):
        ours(rushlight.ones(3))


@pytest.mark.parametrize("how", COPIES)
def test_copies_convert_and_move(how, gpus):
    theirs, ours = in_both(archive(models.Recurrent))
    moved = COPIES[how](ours).to("cuda", rushlight.float32)
    actual = moved(inputs(rushlight, models.Recurrent).float().cuda())
    assert_same(actual.cpu().double(), theirs(inputs(torch, models.Recurrent)), 1e-5)
    assert next(ours.parameters()).is_cuda == (how == "itself")


def test_frozen_module_with_map_location_and_extra_files(gpus, tmp_path):
    frozen = torch.jit.freeze(torch.jit.load(io.BytesIO(archive(models.ConvNet))).eval())
    frozen.save(path := str(tmp_path / "frozen.pt"), _extra_files={"note": "é"})
    files = {"note": None, "absent": ""}
    model = COPIES["pickle"](rushlight.jit.load(path, "cuda:1", files))
    assert files == {"note": "é".encode(), "absent": ""}
    actual = model(inputs(rushlight, models.ConvNet).to("cuda:1"))
    assert_same(actual.cpu(), frozen(inputs(torch, models.ConvNet)))


def test_archives_of_old_versions_keep_their_meanings():
    def old(x):
        return x / 2, torch.full([1], 3)

    data = edited(torch.jit.script(old).save_to_buffer(), "version", lambda _: b"3\n")
    theirs, ours = in_both(data)
    assert_same(ours(rushlight.tensor([-3])), theirs(torch.tensor([-3])))


@pytest.mark.parametrize("part", range(4))
def test_traced_operators(part):
    compared = 0
    for sample in (samples := [each for each in SPOT_SAMPLES if each.has_values][part::4]):

        def call(*tensors, sample=sample):
            return tuple(x for x in leaves(sample.call(torch, *tensors)) if torch.is_tensor(x))

        try:
            traced = torch.jit.trace(call, sample.tensors(torch, "float64"), check_trace=False)
            theirs = torch.jit.load(io.BytesIO(data := traced.save_to_buffer()))
            torch.manual_seed(0)
            expected = theirs(*sample.tensors(torch, "float64"))
        except (RuntimeError, TypeError):  # PyTorch cannot trace it, or cannot read its own archive
            continue
        rushlight.manual_seed(0)
        actual = rushlight.jit.load(io.BytesIO(data))(*sample.tensors(rushlight, "float64"))
        assert_same((repr(sample), actual), (repr(sample), expected), 1e-5)
        compared += 1
    assert compared > 0.8 * len(samples)


@pytest.mark.parametrize("how", ["script", "trace"])
def test_sparse_tensors(how):
    x = inputs(torch, None)
    model = models.Sparse()
    made = torch.jit.script(model) if how == "script" else torch.jit.trace(model, x)
    theirs, ours = in_both(made.save_to_buffer())
    assert_same(ours(inputs(rushlight, None, 1)), theirs(inputs(torch, None, 1)))
    assert (ours.listed.layout, ours.rows.layout) == (rushlight.sparse_coo, rushlight.sparse_csr)
    assert ours.listed.requires_grad
