"""Scripted and traced objects behave as their originals, and files carry them."""

import copy
import functools
import inspect
import io
import pathlib
import pickle
import subprocess
import sys
import threading
import warnings
from typing import Optional

import pytest
import torch

import rushlight
from rushlight import futures, jit, nn
from rushlight.testing import assert_close
from tests.compiler.replaying import WARM_UP, body_runs


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.5))
        self.gain, self.first = jit.Attribute(2.0, float), [self.layers[0]]

    @jit.export
    def project(self, x):
        return self.first[0](x)

    def forward(self, x):
        assert x.shape[-1] == 3, "three features"
        return bent(self.layers(x)) * (
            self.gain.value if isinstance(self.gain, tuple) else self.gain
        )


@jit.script
def bent(x: rushlight.Tensor, by: float = 1.0):
    """A sine."""
    return (x * by).sin()


X = rushlight.linspace(0, 1, 6).view(2, 3)
MAKERS = {
    "script": jit.script,
    "trace": lambda net: jit.trace(net, X, check_trace=False),
    "trace by name": lambda net: jit.trace(
        net.forward, example_kwarg_inputs={"x": X}, check_trace=False
    ),
    "trace_module": lambda net: jit.trace_module(
        net, {"forward": (X,), "project": X}, check_trace=False
    ),
}


def reloaded(value, **options):
    return jit.load(io.BytesIO(value.save_to_buffer()), **options)


@pytest.mark.parametrize("how", MAKERS)
def test_module_shares_tensors_but_not_modes(how):
    scripted = MAKERS[how](net := Net()).eval()
    assert isinstance(scripted, jit.ScriptModule) and isinstance(scripted, Net)
    assert not isinstance(net, jit.ScriptModule) and net.layers.training
    assert (scripted.original_name, scripted.gain) == ("Net", 2.0)
    assert scripted.first[0] is scripted.layers[0] and jit.script(scripted) is scripted
    assert list(scripted.state_dict()) == list(net.state_dict())
    assert scripted.layers[0].weight is net.layers[0].weight
    copies = copy.deepcopy(scripted), pickle.loads(pickle.dumps(scripted)), reloaded(scripted)
    for each in (scripted, *copies, jit.freeze(scripted)):
        assert type(each) is type(scripted)
        assert_close((each(X), each.project(X)), (net.eval()(X), net.project(X)))


def test_closures_and_wrappers_follow_the_scripted_modules_mode():
    class Indirect(nn.Module):
        def __init__(self):
            super().__init__()
            self.drop, self.lazy = nn.Dropout(1.0), nn.LazyLinear(3)
            self.fast = rushlight.compile(nn.Dropout(1.0))
            self.steps = [lambda x: self.drop(x), functools.partial(self.drop), self.fast]

        def forward(self, x):
            return [step(x) for step in (*self.steps, self.lazy)]

    scripted = jit.script(Indirect()).eval()
    for _ in range(2):
        assert_close(scripted(X), [X, X, X, scripted.lazy(X)])


def test_graph_modules():
    scripted = jit.script(rushlight.fx.symbolic_trace(layer := nn.Linear(3, 2)))
    for each in (scripted, copy.deepcopy(scripted), reloaded(scripted)):
        assert isinstance(each, jit.ScriptModule)
        assert_close(each(X), layer(X))


def test_calls_add_no_frames():
    def depth(*_):
        return len(inspect.stack(0))

    (module := nn.Module()).forward = depth
    assert (jit.script(module)(), jit.script(depth)()) == (module(), depth())


def test_compile_and_transforms():
    scripted = jit.script(net := Net().eval())
    compiled = rushlight.compile(scripted, fullgraph=True)
    for _ in range(WARM_UP + 1):
        with body_runs(Net.forward) as runs:
            result = compiled(X)
    assert not runs
    assert_close(result, net(X))
    scripted.gain = 4.0
    assert_close(compiled(X), 2 * net(X))
    slopes = (rushlight.vmap(rushlight.func.jacfwd(each))(X) for each in (scripted, net))
    assert_close(next(slopes), 2 * next(slopes))


@pytest.mark.parametrize("cls", [AssertionError, RuntimeError, jit.Error])
def test_errors_have_both_libraries_types(cls):
    with pytest.raises(cls, match="three features"):
        jit.script(Net())(X.T)


def test_function_stands_in_for_the_original():
    assert isinstance(bent, jit.ScriptFunction) and (bent.name, bent.__doc__) == ("bent", "A sine.")
    assert list(inspect.signature(bent).parameters) == ["x", "by"]
    assert pickle.loads(pickle.dumps(bent)) is bent and jit.script(Net) is Net
    assert_close(rushlight.fx.symbolic_trace(bent)(X, 1.0), X.sin())
    assert type("Holder", (), {"size": jit.script(lambda self: 3)})().size() == 3
    for function in (bent, jit.trace(rushlight.sin, X), jit.trace(lambda x: x.sin(), (X,))):
        loaded = reloaded(function)
        assert isinstance(loaded, jit.ScriptModule)
        assert_close(loaded(X), X.sin())


def test_deriving_from_script_module():
    class Scaled(jit.ScriptModule):
        def __init__(self):
            super().__init__()
            self.gain = jit.Attribute(3, int)

        @jit.script_method
        def forward(self, x):
            return x * self.gain

    assert_close(reloaded(Scaled())(X), X * 3)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: jit.trace(bent.func), RuntimeError, "example_inputs"),
        (lambda: jit.trace(Net(), X.T), AssertionError, "three features"),
        (lambda: jit.trace(Net().project, X), AttributeError, "trace_module"),
        (lambda: jit.freeze(jit.script(Net())), RuntimeError, "eval"),
        (lambda: jit.freeze(Net().eval()), RuntimeError, "ScriptModule"),
        (lambda: jit.save(Net(), io.BytesIO()), AttributeError, "script"),
        (lambda: bent.save_to_buffer({"n": 1}), TypeError, "str or bytes"),
        (lambda: jit.load("absent.pt"), ValueError, "no file"),
        (lambda: jit.load(io.BytesIO(checkpoint())), RuntimeError, "checkpoint"),
        (lambda: rushlight.load(io.BytesIO(bent.save_to_buffer())), pickle.PickleError, "allow"),
    ],
)
def test_bad_use(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def checkpoint():
    rushlight.save(X, file := io.BytesIO())
    return file.getvalue()


def test_extra_files_and_map_location(tmp_path, gpus):
    jit.script(Net()).save(tmp_path / "net.pt", {"é.json": "{}", "raw": b"\xff"})
    files = {"é.json": "", "raw": ""}
    assert jit.load(tmp_path / "net.pt", "cuda:1", files).layers[0].bias.get_device() == 1
    assert files == {"é.json": b"{}", "raw": b"\xff"}


SAVING = """
import abc, dataclasses, enum, functools, math, typing
import torch
from torch import nn
import torch.nn.functional as F

GAIN = 3
class Mode(enum.Enum):
    UP = 1
class Pair(typing.NamedTuple):
    value: torch.Tensor
    sign: int = 1
@dataclasses.dataclass(frozen=True)
class Sizes:
    sizes: list = dataclasses.field(default_factory=lambda: [2, 2])
@dataclasses.dataclass(frozen=True, slots=True)
class Config(Sizes):
    unit: typing.ClassVar[int] = 1
    seed: dataclasses.InitVar[int] = 0
    shift: float = dataclasses.field(default=0.5, kw_only=True)
@torch.jit.script
def power(x, n: int):
    return x if n == 1 else x * power(x, n - 1)
class Base(nn.Module, abc.ABC):
    @staticmethod
    def bend(x):
        return F.softplus(x) * math.pi
    def forward(self, x):
        return self.bend(x)
class Net(Base):
    def __init__(self):
        super().__init__()
        self.config, self.mode = Config(), Mode.UP
        self.layer, self.__bias = nn.Linear(*self.config.sizes), 2
        self.steps = [lambda x: x + self.__bias, lambda x: x - 1, (lambda: lambda x: -x)()]
    @functools.cached_property
    def sign(self):
        return len(dataclasses.asdict(self.config)) * (self.mode is Mode.UP)
    @torch.no_grad()
    @torch.autocast("cpu", enabled=False)
    def forward(self, x, finish=lambda x: x * 2):
        assert Config(seed=1) == self.config and isinstance(self, Net)
        for step in self.steps:
            x = step(x) + Config().shift * Config.unit
        return Pair(finish(power(super().forward(self.layer(x)), GAIN)))._replace(sign=self.sign)

torch.manual_seed(0)
torch.jit.script(net := Net()).save("net.pt")
print(net(torch.ones(2)))
"""
LOADING = """
import importlib.util, sys, rushlight
if sys.argv[1:]:
    importlib.util.MAGIC_NUMBER = b"next"
rushlight.jit.load("net.pt").save("again.pt")
if sys.argv[1:]:
    importlib.util.MAGIC_NUMBER = b"last"
print(rushlight.jit.load("again.pt")(rushlight.ones(2)))
"""


def test_code_of_the_main_script_travels_with_the_file(tmp_path):
    (tmp_path / "saving.py").write_text(SAVING)
    saved, loaded, by_another_python = (
        subprocess.check_output([sys.executable, *command], cwd=tmp_path, text=True)
        for command in (
            ["-m", "rushlight", "run", "saving.py"],
            ["-c", LOADING],
            ["-c", LOADING, "other"],
        )
    )
    assert saved == loaded == by_another_python
    assert saved.startswith("Pair(value=tensor([") and "sign=2" in saved


def test_saved_code_keeps_loading():
    """Never write this file again. `SAVING` wrote it, on Python 3.12."""
    value, sign = jit.load(pathlib.Path(__file__).with_name("main_script.pt"))(rushlight.ones(2))
    assert_close(value, rushlight.tensor([1.1098, 1668.9]), atol=0, rtol=1e-4)
    assert sign == 2


@pytest.mark.parametrize("source", ["", "def step(x): return x - 1", "def step("])
def test_another_python_refuses_code_whose_source_is_gone(monkeypatch, tmp_path, source):
    (path := tmp_path / "edited.py").write_text(source)
    exec(compile("def step(x): return x + 1", path, "exec"), scope := {"__name__": "__main__"})
    data = jit.script(scope["step"]).save_to_buffer()
    assert jit.load(io.BytesIO(data))(1) == 2
    monkeypatch.setattr("importlib.util.MAGIC_NUMBER", b"next")
    with pytest.raises(pickle.UnpicklingError, match="needs that version"):
        jit.load(io.BytesIO(data))


def test_saved_file_keeps_loading():
    """Never write this file again. It has a scripted layer, a function and PyTorch's archive."""
    files = {"note": ""}
    model = jit.load(pathlib.Path(__file__).with_name("scripted.pt"), _extra_files=files)
    assert_close(model(X), (X.sum(1, keepdim=True) + 1).sin() * 2)
    assert files == {"note": b"kept"}


@pytest.mark.parametrize(
    "kind",
    [int, list[int], list[Optional[int]], dict[str, int], tuple[int, str], (str, list[str])],  # noqa: UP045
)
def test_isinstance(kind):
    for value in (1, "a", [1], [1, None], ["a"], {"a": 1}, {1: 1}, (1, "a"), (1, 2), None):
        assert jit.isinstance(value, kind) == torch.jit.isinstance(value, kind), value


def test_fork_and_futures():
    forked, late = jit.fork(bent, X, by=2.0), futures.Future()
    assert_close(jit.wait(forked), (2 * X).sin())
    both = futures.collect_all([forked, following := late.then(lambda done: done.value() + 1)])
    assert not both.done()
    threading.Thread(target=late.set_result, args=[1]).start()
    assert both.wait()[1] is following and futures.wait_all([following]) == [2]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        futures.wait_all([futures.Future(), late.then(lambda _: 1 / 0)])
    with pytest.raises(RuntimeError, match="done already"):
        late.set_result(2)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda lib: lib.nn.BatchNorm1d(3), {}),
        (lambda lib: lib.nn.BatchNorm1d(3), {"check_trace": False}),
        (lambda lib: lib.nn.BatchNorm1d(3), {"check_inputs": 2}),
        (lambda lib: lib.nn.Dropout(), {}),
        (lambda lib: lambda x: x.add_(1) * lib.nan, {}),
        (lambda lib: lambda x: x + 1e-3 * lib.rand(3), {}),
        (lambda lib: lambda x: x + 1e-3 * lib.rand(3), {"check_tolerance": 0.1}),
    ],
)
def test_check_of_a_trace_warns_and_leaves_what_pytorchs_does(make, options):
    def outcome(lib):
        lib.manual_seed(0)
        code, x, given = make(lib), lib.rand(4, 3) + 1, dict(options)
        if "check_inputs" in given:
            given["check_inputs"] = [(x * 2,), (x * 3,)]
        with warnings.catch_warnings(record=True) as issued:
            warnings.simplefilter("always")
            lib.jit.trace(code, x, **given)
        texts = [str(x.message) for x in issued if x.category is lib.jit.TracerWarning]
        differs = any("does not match" in text or "differ by" in text for text in texts)
        return differs, int(getattr(code, "num_batches_tracked", 0)), x.tolist(), lib.rand(1).item()

    assert outcome(rushlight) == outcome(torch)


def test_check_inputs_that_do_not_fit_raise():
    with pytest.raises(AssertionError, match="three features"):
        jit.trace(Net(), X, check_inputs=[X.T])
    jit.trace(Net(), X, check_trace=False, check_inputs=[X.T])
