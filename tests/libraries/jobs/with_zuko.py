import torch
import zuko

for kind in (zuko.flows.NSF, zuko.flows.CNF):
    torch.manual_seed(0)
    flow = kind(2, 0, hidden_features=(8,))
    loss = -flow().log_prob(torch.randn(6, 2)).mean()
    loss.backward()
    print("loss:", loss.item(), flow().sample((2,)).tolist())
