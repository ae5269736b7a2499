import pickle
import re
import warnings
from multiprocessing.reduction import ForkingPickler
from textwrap import dedent

import pytest

import rushlight as rl
from tests.compiler.deferring import counted, waiting
from tests.compiler.processes import run, start


def test_blocks_nest_and_end_with_everything_computed():
    with rl.deferred():
        x = rl.ones(2) * 2
        assert waiting()
        with rl.deferred(False):
            x += 1
            assert not waiting()
        x += 1
        assert waiting()
    assert not waiting() and x.add_(1).tolist() == [5, 5] and not waiting()


def test_it_decorates_and_outlasts_an_exception():
    @rl.deferred()
    def fail(x):
        x += 1
        assert waiting()
        raise KeyError

    with pytest.raises(KeyError):
        fail(x := rl.zeros(1))
    assert not waiting() and x.item() == 1
    with pytest.raises(TypeError, match="True or False"), rl.deferred("no"):
        pass


def test_a_compiled_function_that_cannot_be_replayed_is_deferred():
    def step(x):
        y = (x * 2).sin()
        return y + y.sum().item()

    fast, x = rl.compile(step), rl.randn(4)
    with counted() as accounts, rl.deferred(False), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(12):
            result = fast(x)
            assert not waiting()
            rl.testing.assert_close(result, step(x))
    assert accounts.segments["built"] >= 5
    assert [each.lineno for each in caught] == [step.__code__.co_firstlineno + 2]


@pytest.mark.filterwarnings("ignore::rushlight.compiler.CompileWarning")
def test_a_compiled_function_may_still_catch_its_own_errors():
    @rl.compile
    def factor(x):
        try:
            return rl.linalg.cholesky(x)
        except rl.linalg.LinAlgError:
            return rl.zeros_like(x)

    assert not any(factor(-rl.eye(2)).any() for _ in range(10))


def test_simulated_gpus_count_queued_results(gpus):
    with counted():
        x = rl.ones(1024, device="cuda:1") * 2
        assert waiting() and rl.cuda.memory_allocated(1) == 4096
        rl.cuda.synchronize()
        assert not waiting() and x.sum().item() == 2048


def test_a_queued_result_is_shared_with_another_process_as_any_tensor_is():
    with rl.deferred():
        x = rl.ones(3) * 2.0
        sent = pickle.loads(ForkingPickler.dumps(x))
        sent += 1
        assert x.is_shared() and x.tolist() == [3, 3, 3]


def test_workers_and_forks_see_values():
    source = """
        import multiprocessing, os, rushlight as rl

        data = rl.arange(8.0) * 2
        print(sum(batch.sum().item() for batch in rl.utils.data.DataLoader(data, 2, num_workers=1)))
        data = data + 1
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(rl.sum, (data * 2,)).item())
        shared = rl.zeros(2).share_memory_()
        if not (child := os.fork()):
            shared += data[:2]
            os._exit(0)
        os.waitpid(child, 0)
        print(shared.tolist())
    """
    assert run(source, RUSHLIGHT_COMPILE=1) == ["56.0", "128.0", "[1.0, 3.0]"]


def test_without_a_compiler_it_warns_once_and_goes_on(tmp_path):
    source = """
        import warnings, rushlight as rl
        with warnings.catch_warnings(record=True) as caught, rl.deferred():
            warnings.simplefilter("always")
            print({(rl.ones(2**size) * 2).sum().item() for size in (18, 19) for _ in range(5)})
        print([each.category.__name__ for each in caught])
    """
    lines = run(source, CC="false", RUSHLIGHT_CACHE_DIR=tmp_path)
    assert lines == ["{524288.0, 1048576.0}", "['CompileWarning']"]


def test_the_flags_end_with_a_summary(tmp_path):
    (script := tmp_path / "train.py").write_text(
        "import torch\nfor step in range(20):\n    print((torch.ones(2**18) * step).sum().item())\n"
    )
    source = "import sys; from rushlight._tools.cli import main; main(sys.argv[1:])"
    output, errors = start(source, "run", "--explain", str(script)).communicate()
    assert output.split() == [f"{2.0**18 * step}" for step in range(20)]
    assert re.search(r" 9  built code\n", errors) and "eager kernels, since the op" in errors
    assert sum(map(float, re.findall(r"^ +([\d.]+)% +\d", errors, re.M))) == pytest.approx(
        100, abs=1
    )
    assert "train.py:3  print(" in errors
    refused = start(source, "run", "--no-compile", "--explain", str(script)).communicate()[1]
    assert "leave out --no-compile" in refused


@pytest.mark.parametrize("optimizes", [True, False])
def test_a_step_has_run_when_it_ends_so_that_a_clock_measures_it(optimizes):
    weight = rl.ones(3, requires_grad=True)
    optimizer = rl.optim.SGD([weight], 0.1)
    with counted():
        for _ in range(3):
            weight.square().sum().backward()
            if optimizes:
                optimizer.step()
            assert not waiting()


TRAINING = """
    import sys, torch
    model = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(int(sys.argv[1])):
        model(torch.randn(16, 3)).square().mean().backward()
        optimizer.step()
    scope = sys.modules.get("rushlight._compiler.capture.deferred.scope")
    print(scope and scope.queue.runner.segments["built"] > 0, model[2].weight.tolist())
"""


def trained(folder, steps, *flags, **variables):
    (script := folder / "train.py").write_text(dedent(TRAINING))
    source = "import sys; from rushlight._tools.cli import main; main(sys.argv[1:])"
    process = start(source, "run", *flags, str(script), str(steps), **variables)
    output, errors = process.communicate()
    assert not errors
    return output.split(maxsplit=1)


def test_run_defers_by_default_and_gives_the_same_bits_whatever_is_cached(tmp_path):
    cold, warm = (trained(tmp_path, 20, RUSHLIGHT_CACHE_DIR=tmp_path / "cache") for _ in range(2))
    assert cold[0] == "True" and cold == warm
    assert trained(tmp_path, 20, "--no-compile", RUSHLIGHT_COMPILE=1)[0] == "None"


def test_the_default_costs_nothing_where_it_cannot_help(tmp_path):
    assert trained(tmp_path, 1)[0] == "None"
    assert trained(tmp_path, 10)[0] == "False"
    assert trained(tmp_path, 20, CC="false", RUSHLIGHT_CACHE_DIR=tmp_path / "cache")[0] == "False"


@pytest.mark.filterwarnings("ignore:.*cannot be replayed")
@pytest.mark.parametrize("trains", [False, True])
def test_only_what_follows_an_unreplayed_function_s_training_stays_queued(trains):
    weight, log = rl.ones(3, requires_grad=True), []

    @rl.compile
    def step():
        loss = (weight * weight).sum()
        log.append(loss.item())
        if trains:
            loss.backward()
        return weight.detach().exp()

    with counted():
        for _ in range(8):
            result = step()
        assert bool(waiting()) == trains
        assert result.tolist() == pytest.approx([2.7182818] * 3)
