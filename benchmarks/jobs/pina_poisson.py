"""PINA: Poisson's equation on a square, through its Lightning trainer."""

import torch
from common import lap, report, seed, steps
from pina import Trainer
from pina.model import FeedForward
from pina.problem.zoo import Poisson2DSquareProblem
from pina.solver import PhysicsInformedSingleModelSolver

seed()
problem = Poisson2DSquareProblem()
problem.discretise_domain(500, "random")
net = FeedForward(2, 1, layers=[32, 32, 32], func=torch.nn.Tanh)
trainer = Trainer(
    PhysicsInformedSingleModelSolver(problem, net),
    max_epochs=steps(200),
    accelerator="cpu",
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
    enable_model_summary=False,
)
lap("build")
trainer.train()
lap("train")
report(
    metrics={name: float(value) for name, value in trainer.callback_metrics.items()},
    weights=float(sum(each.detach().abs().sum() for each in net.parameters())),
)
