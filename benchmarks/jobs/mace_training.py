"""MACE: training on ragged batches, the model pickled as MACE does it, and dynamics."""

import tempfile

import numpy as np
import torch
from common import lap, molecules, report, seed, steps, water_dynamics
from e3nn import o3
from mace import data, modules, tools
from mace.calculators import MACECalculator
from mace.tools.torch_geometric.dataloader import DataLoader

torch.set_default_dtype(torch.float64)
seed()
elements = tools.AtomicNumberTable([1, 6, 7, 8])
keys = data.KeySpecification(
    info_keys={"energy": "REF_energy"}, arrays_keys={"forces": "REF_forces"}
)
dataset = [
    data.AtomicData.from_config(
        data.config_from_atoms(atoms, key_specification=keys), z_table=elements, cutoff=4.0
    )
    for atoms in molecules(64)
]
interaction = modules.interaction_classes["RealAgnosticResidualInteractionBlock"]
model = modules.ScaleShiftMACE(
    r_max=4.0,
    num_bessel=8,
    num_polynomial_cutoff=5,
    max_ell=2,
    interaction_cls=interaction,
    interaction_cls_first=interaction,
    num_interactions=2,
    num_elements=4,
    hidden_irreps=o3.Irreps("32x0e+32x1o"),
    MLP_irreps=o3.Irreps("16x0e"),
    gate=torch.nn.functional.silu,
    atomic_energies=np.zeros(4),
    avg_num_neighbors=7.0,
    atomic_numbers=elements.zs,
    correlation=3,
    atomic_inter_scale=1.0,
    atomic_inter_shift=0.0,
)
optimizer = torch.optim.Adam(model.parameters(), 1e-2, amsgrad=True)
loss_of = modules.WeightedEnergyForcesLoss(1.0, 10.0)
losses = []
lap("build")
while len(losses) < steps(24):
    for batch in DataLoader(dataset, batch_size=8, shuffle=True):
        optimizer.zero_grad()
        loss = loss_of(batch, model(batch.to_dict(), training=True))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10.0)
        optimizer.step()
        losses.append(loss.item())
lap("train")
with tempfile.TemporaryDirectory() as folder:
    torch.save(model, path := f"{folder}/trained.model")
    calculator = MACECalculator(model_paths=path, device="cpu", default_dtype="float64")
lap("save_load")
state = water_dynamics(calculator, steps(30))
lap("md")
report(loss=[losses[0], losses[7], losses[-1]], md=state)
