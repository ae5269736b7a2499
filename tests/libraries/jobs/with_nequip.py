import numpy as np
import torch
from ase.build import molecule
from nequip.data import from_ase
from nequip.data.transforms import ChemicalSpeciesToAtomTypeMapper, NeighborListTransform
from nequip.model import NequIPGNNModel
from nequip.utils.global_state import set_global_state

set_global_state()
elements = ["H", "C", "O"]
model = NequIPGNNModel(
    seed=0,
    model_dtype="float64",
    type_names=elements,
    r_max=4.0,
    num_layers=2,
    l_max=2,
    num_features=8,
    avg_num_neighbors=7.0,
)
atoms = molecule("CH3CH2OH")
atoms.rattle(0.05, seed=0)
data = NeighborListTransform(4.0)(ChemicalSpeciesToAtomTypeMapper(elements)(from_ase(atoms)))
forces = torch.tensor(np.random.default_rng(0).normal(size=(len(atoms), 3)))
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
for _ in range(5):
    predicted = model(dict(data))
    loss = (predicted["forces"] - forces).square().mean() + predicted["total_energy"].square().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss:", loss.item())
