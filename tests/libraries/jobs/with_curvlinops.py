import torch
from curvlinops import GGNLinearOperator, HessianLinearOperator, KFACLinearOperator
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3))
weights, data = list(model.parameters()), [(torch.randn(8, 4), torch.randint(3, (8,)))]
direction = torch.randn(sum(each.numel() for each in weights))
for operator, options in [
    (HessianLinearOperator, {}),
    (GGNLinearOperator, {}),
    (KFACLinearOperator, {"fisher_type": "type-2"}),
]:
    product = operator(model, nn.CrossEntropyLoss(), weights, data, **options) @ direction
    print("product:", product[:6].tolist(), product.norm().item())
