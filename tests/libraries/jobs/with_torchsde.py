import torch
import torchsde

torch.manual_seed(0)


class Process(torch.nn.Module):
    noise_type, sde_type = "diagonal", "stratonovich"

    def __init__(self):
        super().__init__()
        self.drift, self.spread = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)

    def f(self, t, y):
        return self.drift(y).tanh()

    def g(self, t, y):
        return self.spread(y).sigmoid()


process, start, times = Process(), torch.randn(8, 3), torch.linspace(0, 1, 4)
for solve in (torchsde.sdeint, torchsde.sdeint_adjoint):
    noise = torchsde.BrownianInterval(0.0, 1.0, size=(8, 3), entropy=7)
    loss = solve(process, start, times, bm=noise, dt=0.05).square().mean()
    print("loss:", loss.item(), torch.autograd.grad(loss, process.drift.bias)[0].tolist())
