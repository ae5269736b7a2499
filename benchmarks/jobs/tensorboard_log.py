"""TensorBoard: scalars, a histogram and an image, written and read back."""

import tempfile

import torch
from common import report, seed
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

seed()
with tempfile.TemporaryDirectory() as folder:
    writer = SummaryWriter(folder)
    for step in range(5):
        writer.add_scalar("loss", torch.rand(()), step)
    writer.add_histogram("w", torch.randn(100), 0)
    writer.add_image("u", torch.rand(3, 8, 8), 0)
    writer.close()
    events = EventAccumulator(folder).Reload()
    tags = events.Tags()["histograms"] + events.Tags()["images"]
    report(loss=[each.value for each in events.Scalars("loss")], tags=tags)
