"""torch_geometric's layers and utilities on sparse adjacency matrices."""

import torch
from torch_geometric import EdgeIndex, utils
from torch_geometric.nn import GATConv, GCNConv, GINConv, GraphConv, SAGEConv


def show(name, *tensors):
    print(f"{name}:", *(f"{x:.8f}" for t in tensors for x in t.detach().flatten()[:4].tolist()))


torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
x = torch.rand(12, 4)
edges = utils.coalesce(torch.randint(12, (2, 40)))
weights = torch.rand(edges.shape[1])
LAYERS = {
    "gcn": lambda: GCNConv(4, 3),
    "sage": lambda: SAGEConv(4, 3),
    "sage max": lambda: SAGEConv(4, 3, aggr="max"),
    "gin": lambda: GINConv(torch.nn.Linear(4, 3)),
    "graph": lambda: GraphConv(4, 3),
    "gat": lambda: GATConv(4, 3),
}
for layout, convert in {"coo": utils.to_torch_coo_tensor, "csr": utils.to_torch_csr_tensor}.items():
    adjacency = convert(edges, weights, size=(12, 12))
    for name, make in LAYERS.items():
        if (layout, name) == ("coo", "sage max"):  # which the library refuses
            continue
        layer = make()
        optimizer = torch.optim.Adam(layer.parameters(), 0.05)
        for _ in range(4):
            optimizer.zero_grad()
            output = layer(x, adjacency)
            output.sin().sum().backward()
            optimizer.step()
        show(f"{name} {layout}", output)
    show(f"loops {layout}", utils.add_self_loops(adjacency)[0].to_dense().diagonal())
    show(f"edges {layout}", *utils.to_edge_index(adjacency))

learned = weights.clone().requires_grad_()
utils.spmm(torch.sparse_coo_tensor(edges, learned, (12, 12)), x).square().sum().backward()
show("edge weight gradient", learned.grad)
index = EdgeIndex(edges, sparse_size=(12, 12), sort_order="row")
show("edge index", index.matmul(x), index.matmul(x, reduce="mean"), index.to_sparse_csr() @ x)
show("edge index as a matrix", index @ x, torch.mm(index, x))
