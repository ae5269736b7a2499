"""With the same seed, an example prints PyTorch's losses to four digits."""

from tests.programs import EXAMPLES, assert_same_numbers


def test_per_sample_gradients(tmp_path):
    script = EXAMPLES / "per_sample_gradients.py"
    assert_same_numbers(script, "--steps", "10", cwd=tmp_path, only_on_pytorch=["--eager"])


def test_cluster_forces(tmp_path):
    script = EXAMPLES / "cluster_forces.py"
    options = "--clusters", "24", "--train-steps", "10", "--md-steps", "2"
    ours, _ = assert_same_numbers(script, *options, cwd=tmp_path, only_on_pytorch=["--eager"])
    assert "step 10: loss" in ours
    assert (tmp_path / "forces.png").read_bytes().startswith(b"\x89PNG")
