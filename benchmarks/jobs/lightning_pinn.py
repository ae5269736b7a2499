"""Lightning: a PINN with validation, CSV logs, clipping, a scheduler, a checkpoint and a resume."""

import tempfile

import lightning
import torch
from common import lap, report, steps
from lightning.pytorch.loggers import CSVLogger
from torch import nn


class Sine(lightning.LightningModule):
    def __init__(self, width=32):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(
            nn.Linear(1, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1)
        )

    def training_step(self, batch, index):
        x = batch.requires_grad_()
        u = self.net(x)
        (slope,) = torch.autograd.grad(u.sum(), x, create_graph=True)
        (curvature,) = torch.autograd.grad(slope.sum(), x, create_graph=True)
        loss = (curvature + x.sin()).square().mean() + (u - x.sin()).square().mean()
        self.log("loss", loss)
        return loss

    def validation_step(self, batch, index):
        self.log("val", (self.net(batch) - batch.sin()).square().mean())

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), 1e-2)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.7)]


def trainer_for(epochs, folder):
    return lightning.Trainer(
        max_epochs=epochs,
        accelerator="cpu",
        default_root_dir=folder,
        logger=CSVLogger(folder),
        gradient_clip_val=1.0,
        enable_progress_bar=False,
    )


lap("import")
lightning.seed_everything(0)
loader = torch.utils.data.DataLoader(list(torch.rand(50, 1024, 1) * 3), batch_size=None)
with tempfile.TemporaryDirectory() as folder:
    trainer = trainer_for(steps(8), folder)
    trainer.fit(Sine(), loader, loader)
    checkpoint = trainer.checkpoint_callback.best_model_path
    trainer = trainer_for(steps(8) + 2, folder)
    trainer.fit(Sine.load_from_checkpoint(checkpoint), loader, loader, ckpt_path=checkpoint)
lap("train")
report(metrics={name: float(value) for name, value in trainer.callback_metrics.items()})
