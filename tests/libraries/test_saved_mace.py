"""A MACE model that the real library saved on PyTorch gives PyTorch's energies and forces."""

import json
import os

import numpy as np
import pytest

from benchmarks.jobs.compare_jobs import apart
from tests.programs import printed

SAVING = """
import numpy as np, torch
from mace import modules
from e3nn import o3
from e3nn.util import jit

torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
blocks = modules.interaction_classes
model = modules.ScaleShiftMACE(
    r_max=4.0, num_bessel=8, num_polynomial_cutoff=5, max_ell=2, num_interactions=2,
    interaction_cls_first=blocks["RealAgnosticInteractionBlock"],
    interaction_cls=blocks["RealAgnosticResidualInteractionBlock"],
    num_elements=3, atomic_numbers=[1, 6, 8], atomic_energies=np.array([-1.0, -3.0, -5.0]),
    hidden_irreps=o3.Irreps("16x0e+16x1o"), MLP_irreps=o3.Irreps("8x0e"), correlation=3,
    gate=torch.nn.functional.silu, avg_num_neighbors=4.0, atomic_inter_scale=2.0,
    atomic_inter_shift=0.5,
)
torch.save(model, "pickled.model")
torch.jit.save(jit.compile(model), "scripted.model")
"""
EVALUATING = """
import copy, json, torch
from ase.build import molecule
from mace import data, tools

torch.set_default_dtype(torch.float64)
atoms = molecule("CH3CH2OH", cell=[5.0, 5.5, 6.0], pbc=True)
atoms.rattle(0.1, seed=0)
table = tools.AtomicNumberTable([1, 6, 8])
graph = data.AtomicData.from_config(data.config_from_atoms(atoms), z_table=table, cutoff=4.0)

def evaluate(model):
    batch = tools.torch_geometric.Batch.from_data_list([graph]).to_dict()
    out = model(batch, training=True, compute_stress=True)
    out["forces"].square().sum().backward()
    results = {name: out[name].tolist() for name in ("energy", "forces", "stress")}
    return results | {"gradients": [x.grad.sum().item() for x in model.parameters() if x.numel()
                                    and x.grad is not None]}

pickled = torch.load("pickled.model", weights_only=False)
models = dict(pickled=pickled, copied=copy.deepcopy(pickled))
models["scripted"] = torch.jit.load("scripted.model")
print(json.dumps({name: evaluate(model) for name, model in models.items()}))
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mace")
    (folder / "evaluating.py").write_text(EVALUATING)
    path = os.pathsep.join(filter(None, [str(apart("e3nn==0.4.4")), os.getenv("PYTHONPATH")]))
    options = {"cwd": folder, "PYTHONPATH": path, "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    printed("-c", SAVING, **options)
    return [
        json.loads(printed(*runner, "evaluating.py", **options).splitlines()[-1])
        for runner in (["-m", "rushlight", "run"], [])
    ]


@pytest.mark.parametrize("model", ["pickled", "copied", "scripted"])
@pytest.mark.parametrize("quantity", ["energy", "forces", "stress", "gradients"])
def test_saved_model(results, model, quantity):
    ours, theirs = (each[model][quantity] for each in results)
    assert np.abs(theirs).max() > 1e-5
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10)
