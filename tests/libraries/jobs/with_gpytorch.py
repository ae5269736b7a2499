import gpytorch
import torch


class Process(gpytorch.models.ExactGP):
    def __init__(self, *data):
        super().__init__(*data)
        self.mean = gpytorch.means.ConstantMean()
        self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


x, likelihood = torch.linspace(0, 1, 20), gpytorch.likelihoods.GaussianLikelihood()
model = Process(x, y := torch.sin(6 * x), likelihood)
loss = -gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model)(model(x), y)
loss.backward()
print("loss:", loss.item(), [each.grad.sum().item() for each in model.parameters()])
prediction = likelihood(model.eval()(torch.tensor([0.33, 0.8])))
print("prediction:", prediction.mean.tolist(), prediction.variance.tolist())
