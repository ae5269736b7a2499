"""timm: five kinds of model in `channels_last`, with Mixup, an average and feature maps."""

import torch
from common import import_torchvision, lap, report, seed, steps

import_torchvision()
import timm  # noqa: E402
from timm.data import Mixup  # noqa: E402
from timm.loss import SoftTargetCrossEntropy  # noqa: E402
from timm.optim import create_optimizer_v2  # noqa: E402
from timm.utils import ModelEmaV3  # noqa: E402

MODELS = {
    "resnet10t": {},
    "convnext_atto": {"drop_path_rate": 0.1},
    "mobilenetv3_small_050": {},
    "vit_tiny_patch16_224": {"img_size": 64, "depth": 2},
    "swin_tiny_patch4_window7_224": {"img_size": 64, "window_size": 4, "depths": (2, 2)},
}

results = {}
lap("import")
for name, options in MODELS.items():
    seed()
    model = timm.create_model(name, num_classes=10, **options).to(memory_format=torch.channels_last)
    optimizer = create_optimizer_v2(model, "lamb", lr=1e-3, weight_decay=0.05)
    average, mixup = ModelEmaV3(model, decay=0.5), Mixup(0.8, 1.0, num_classes=10)
    losses = []
    for _ in range(steps(3)):
        images, targets = mixup(torch.randn(8, 3, 64, 64), torch.randint(10, (8,)))
        images = images.contiguous(memory_format=torch.channels_last)
        loss = SoftTargetCrossEntropy()(model(images), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        average.update(model)
        losses.append(loss.item())
    with torch.no_grad():
        features = average.module.forward_features(images)
    results[name] = [*losses, features.abs().mean().item(), list(features.stride())]
lap("train")
maps = timm.create_model("resnet10t", features_only=True)(images)
report(maps=[[*each.shape, each.mean().item()] for each in maps], **results)
