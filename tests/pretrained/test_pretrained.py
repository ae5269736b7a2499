"""Real weights give PyTorch's results. Run by `make test-pretrained`, which downloads them."""

from pathlib import Path

import numpy as np
import pytest

from tests.programs import EXAMPLES, assert_same_numbers, printed

SCRIPT = Path(__file__).with_name("fine_tuning_step.py")


@pytest.mark.parametrize("model", ["gpt2", "resnet18"])
def test_logits_and_the_gradients_of_a_step(model, tmp_path):
    printed("-m", "rushlight", "run", SCRIPT, model, "ours.npz", cwd=tmp_path)
    printed(SCRIPT, model, "theirs.npz", cwd=tmp_path)
    with np.load(tmp_path / "ours.npz") as ours, np.load(tmp_path / "theirs.npz") as theirs:
        assert ours.files == theirs.files
        for name in theirs.files:
            np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=1e-3, err_msg=name)


def test_the_example_writes_the_same_text(tmp_path):
    script = EXAMPLES / "generate_text.py"
    outputs = assert_same_numbers(script, "--steps", "10", cwd=tmp_path, atol=1e-4)
    ours, theirs = (each.splitlines()[10:] for each in outputs)
    assert ours == theirs != []
