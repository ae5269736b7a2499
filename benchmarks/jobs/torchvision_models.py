"""torchvision's Python part: both versions of its transforms, FakeData, ResNet-18 and MobileNet."""

import torch
from common import import_torchvision, lap, report, seed

torchvision = import_torchvision()
from torchvision import transforms  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

lap("import")
seed()
pipelines = {
    "v1": transforms.Compose(
        [
            transforms.RandomResizedCrop(32),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.ColorJitter(0.2, 0.2),
            transforms.RandomRotation(10),
            transforms.Normalize([0.5] * 3, [0.2] * 3),
        ]
    ),
    "v2": v2.Compose(
        [
            v2.ToImage(),
            v2.RandomResizedCrop(32),
            v2.RandomHorizontalFlip(),
            v2.ToDtype(torch.float32, scale=True),
            v2.GaussianBlur(3),
            v2.Normalize([0.5] * 3, [0.2] * 3),
        ]
    ),
}
results = {}
for name, pipeline in pipelines.items():
    dataset = torchvision.datasets.FakeData(8, (3, 48, 48), transform=pipeline)
    images, labels = next(iter(torch.utils.data.DataLoader(dataset, 8)))
    results[name] = images.abs().mean().item()
images = torch.randn(8, 3, 32, 32)
for name in ("resnet18", "mobilenet_v3_small"):
    seed()
    net = torchvision.models.get_model(name, num_classes=10)
    loss = torch.nn.functional.cross_entropy(net(images), labels)
    loss.backward()
    results[name] = loss.item()
lap("run")
report(grid=torchvision.utils.make_grid(images).sum().item(), **results)
