import torch
from safetensors.torch import load_file, load_model, save_file, save_model

torch.manual_seed(0)
saved, loaded = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
save_model(saved, "model.safetensors")
load_model(loaded, "model.safetensors")
print("weights:", loaded.weight.tolist())
save_file({"x": torch.randn(2, 3).bfloat16()}, "half.safetensors")
half = load_file("half.safetensors")["x"]
assert half.dtype == torch.bfloat16
print("bfloat16:", half.tolist())
