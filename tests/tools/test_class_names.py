"""Under the alias tensor classes claim PyTorch's modules, and nothing else notices."""

import pickle

import rushlight as rl
from tests.programs import printed

PROGRAM = """
import pickle, torch
weight = torch.nn.Parameter(torch.ones(2))
double = torch.compile(lambda x: x.sin() * weight, fullgraph=True)
for _ in range(5):
    double(torch.ones(2))
torch.save(weight, "saved.pt")
open("pickled", "wb").write(pickle.dumps([weight, weight.detach()]))
print(type(weight).__module__, torch.Tensor.__module__, type(torch.load("saved.pt")).__name__)
"""


def test_files_and_compile_are_as_without_the_alias(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    output = printed("-m", "rushlight", "run", "program.py", cwd=tmp_path)
    assert output.split() == ["torch.nn.parameter", "torch", "Parameter"]
    found = [*pickle.loads((tmp_path / "pickled").read_bytes()), rl.load(tmp_path / "saved.pt")]
    assert list(map(type, found)) == [rl.nn.Parameter, rl.Tensor, rl.nn.Parameter]
