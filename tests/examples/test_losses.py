"""With the same seed, an example prints PyTorch's losses to four digits."""

import pytest

from tests.programs import EXAMPLES, assert_same_numbers


@pytest.mark.parametrize("name", ["force_field.py", "per_sample_gradients.py"])
def test_ten_compiled_steps(name, tmp_path):
    assert_same_numbers(EXAMPLES / name, "--steps", "10", cwd=tmp_path, only_on_pytorch=["--eager"])
