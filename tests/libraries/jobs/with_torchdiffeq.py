import torch
from torchdiffeq import odeint, odeint_adjoint, odeint_event

torch.manual_seed(0)
torch.set_default_dtype(torch.float64)


class Field(torch.nn.Linear):
    def forward(self, t, y):
        return super().forward(y).tanh()


field, start, times = Field(3, 3), torch.randn(4, 3), torch.linspace(0, 1, 12)
for solve, method in [
    (odeint, "dopri5"),
    (odeint, "rk4"),
    (odeint, "implicit_adams"),
    (odeint_adjoint, "dopri5"),
]:
    loss = solve(field, start, times, method=method).square().mean()
    print(f"{method}:", loss.item(), torch.autograd.grad(loss, field.bias)[0].tolist())

gravity = torch.tensor(9.8, requires_grad=True)
landing, _ = odeint_event(
    lambda t, y: (y[1], -gravity),
    (torch.tensor(10.0), torch.tensor(0.0)),
    torch.tensor(0.0),
    event_fn=lambda t, y: y[0],
)
print("event:", landing.item(), torch.autograd.grad(landing, gravity)[0].item())
