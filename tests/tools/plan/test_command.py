import pytest

from rushlight._tools.cli import main

WEIGHTS = 128 * 256 + 256 + 256 * 8 + 8
WEIGHT_BYTES = 4 * (128 * 256 + 256 + 256 * 8) + 512  # the last bias takes a whole block


def test_it_stops_an_endless_loop_and_splits_the_peak(script, plan):
    script("""
        x = torch.randn(4096, 128, device="cuda")
        while True:
            try:
                step()
                print("stepped")
            except BaseException:
                pass
    """)
    done = plan("--gpu-memory", "1G")
    found, gpu = done.found, done.found["devices"]["cuda:0"]
    assert done.out.count("stepped") == 2
    assert (found["parameters"], found["steps"], found["fits"]) == (WEIGHTS, 3, True)
    assert found["flops_per_step"] == 2 * 4096 * (2 * 128 * 256 + 3 * 256 * 8)
    split = gpu["split"]
    assert sum(split.values()) == gpu["peak_bytes"]
    assert (split["parameters"], split["optimizer_state"]) == (WEIGHT_BYTES, 2 * WEIGHT_BYTES)
    assert 0 < split["gradients"] <= WEIGHT_BYTES
    assert split["activations"] >= 2 * 4 * 4096 * 256
    assert split["other"] == pytest.approx(4 * 4096 * 128, abs=1024)
    assert "Sequential.1" in [row["module"] for row in gpu["modules"]]
    assert "loss = model(x).square().mean()" in [row["source"] for row in gpu["lines"]]
    assert max(map(sum, zip(*gpu["timeline"].values(), strict=True))) == gpu["peak_bytes"]
    for words in (f"{WEIGHTS:,} parameters", "train.py:8", "CUDA context", "fits in 1.00 GiB"):
        assert words in done.out


def test_a_huge_model_does_not_fit_and_tied_weights_count_once(script, plan):
    script("""
        model = nn.Sequential(*(nn.Linear(2**18, 2**18, bias=False) for _ in range(3))).cuda()
        model[2].weight = model[0].weight
        model[1].requires_grad_(False)
        optimizer = torch.optim.AdamW(model[0].parameters())
        x = torch.randn(8, 2**18, device="cuda")
        for _ in range(1000):
            step()
    """)
    done = plan("--gpu-memory", "24G", "--steps", "2", status=1)
    found = done.found
    assert (found["parameters"], found["trainable_parameters"]) == (2**37, 2**36)
    assert (found["steps"], found["fits"]) == (2, False)
    assert found["devices"]["cuda:0"]["peak_bytes"] >= 5 * 2**38
    assert "cuda:0 does not fit in 24.00 GiB" in done.out


def test_a_step_of_a_gan_includes_all_the_critics(script, plan):
    script("""
        generator = nn.Linear(4, 128).cuda()
        slower = torch.optim.SGD(generator.parameters(), 0.1)
        while True:
            for _ in range(5):
                step()
            generator(x[:, :4]).sum().backward()
            slower.step()
    """)
    critic, generator = 2 * 32 * (2 * 128 * 256 + 3 * 256 * 8), 2 * 32 * 2 * 4 * 128
    assert plan().found["flops_per_step"] == 5 * critic + generator


def test_without_an_optimizer_or_a_gpu_it_counts_backward_passes(script, plan):
    source = """
        import torch
        w = torch.randn(64, 32, requires_grad=True)
        while True:
            (torch.ones(8, 64) @ w).sum().backward()
            with torch.no_grad():
                w -= 0.1 * w.grad
    """
    script(source, preamble="")
    found = plan("--gpus", "0", "--gpu-memory", "1K", program=("-m", "train"), status=1).found
    assert (found["step"], found["parameters"]) == ("backward", 64 * 32)
    assert found["flops_per_step"] == 2 * 2 * 8 * 64 * 32
    assert list(found["devices"]) == ["cpu"]


def test_a_failure_shows_the_programs_traceback_and_the_remedy(script, plan):
    script("model.to('cuda:1')")
    done = plan(status=2)
    assert done.found is None
    assert done.err.splitlines()[1].endswith('train.py", line 12, in <module>')
    assert "--gpus 2" in done.err


def test_a_program_without_tensors_is_said_plainly(script, plan):
    script("import sys; print(sys.argv[1:])", preamble="")
    done = plan(program=("train.py", "--steps", "many"), status=2)
    assert done.out == "['--steps', 'many']\n"
    assert "made no tensors" in done.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "name the script"),
        (["absent.py"], "absent.py does not exist"),
        (["--steps", "0", "train.py"], "must be positive"),
        (["--gpu-memory", "lots", "train.py"], "such as 512M"),
        (["--json", "absent/plan.json", "train.py"], "there is no folder absent"),
        (["--html", "train.py", "train.py"], "would overwrite"),
    ],
)
def test_bad_arguments(arguments, words, script, monkeypatch, capsys):
    monkeypatch.chdir(script("").parent)
    with pytest.raises(SystemExit, match="2"):
        main(["plan", *arguments])
    assert words in capsys.readouterr().err
