"""kornia: filters, colours, augmentation, geometry, and an image aligned by gradient descent."""

import kornia
import torch
from common import lap, report, seed, steps
from kornia import augmentation, geometry

lap("import")
seed()
images = kornia.filters.gaussian_blur2d(torch.rand(2, 3, 48, 48), (9, 9), (2.0, 2.0))
images = kornia.enhance.normalize_min_max(images)
gray = kornia.color.rgb_to_grayscale(images)
augment = augmentation.AugmentationSequential(
    augmentation.ColorJiggle(0.1, 0.1, 0.1, 0.1, p=1.0),
    augmentation.RandomAffine(20, translate=(0.1, 0.1), p=1.0),
    augmentation.RandomPerspective(0.3, p=1.0),
    augmentation.RandomResizedCrop((32, 32)),
    augmentation.RandomErasing(p=1.0),
)
points = torch.rand(1, 12, 2) * 10
homography = torch.tensor([[[1.1, 0.1, 2.0], [-0.1, 0.9, 1.0], [0.01, 0.0, 1.0]]])
moved = geometry.transform_points(homography, points)
outputs = {
    "lab": kornia.color.rgb_to_lab(images),
    "hsv": kornia.color.rgb_to_hsv(images),
    "sobel": kornia.filters.sobel(gray),
    "canny": kornia.filters.canny(gray)[0],
    "median": kornia.filters.median_blur(images, (3, 3)),
    "clahe": kornia.enhance.equalize_clahe(gray, grid_size=(2, 2)),
    "opening": kornia.morphology.opening(gray, torch.ones(3, 3)),
    "harris": kornia.feature.harris_response(gray) * 1e6,
    "sift": kornia.feature.SIFTDescriptor(48)(gray),
    "augmented": augment(images),
    "homography": geometry.find_homography_dlt(points, moved),
    "rotation": geometry.liegroup.So3.exp(torch.randn(4, 3)).matrix(),
}
lap("filters")
target = geometry.rotate(gray, torch.tensor([5.0, -4.0]))
angles = torch.zeros(2, requires_grad=True)
optimizer = torch.optim.Adam([angles], 0.3)
for _ in range(steps(30)):
    loss = kornia.losses.ssim_loss(geometry.rotate(gray, angles), target, 5)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
lap("train")
report(angles=angles.tolist(), **{name: x.abs().sum().item() for name, x in outputs.items()})
