"""Saves a pretrained model's logits, and the gradients of a step. Plain PyTorch.

python fine_tuning_step.py gpt2|resnet18 FILE
"""

import runpy
import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = convolution(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = convolution(outputs, outputs, 3, 1)
        self.downsample = nn.Sequential(*convolution(inputs, outputs, 1, 2) if stride > 1 else ())

    def forward(self, x):
        y = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)), inplace=True)))
        y += self.downsample(x)
        return F.relu(y, inplace=True)


def convolution(inputs, outputs, size, stride):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


def resnet18():
    model = nn.Sequential()
    model.conv1, model.bn1 = convolution(3, 64, 7, 2)
    model.act1, model.maxpool = nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    for number, (inputs, outputs) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        stage = nn.Sequential(Residual(inputs, outputs), Residual(outputs, outputs))
        model.add_module(f"layer{number}", stage)
    model.pool, model.flatten, model.fc = (
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(512, 1000),
    )
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    torch.manual_seed(0)
    images = torch.randn(4, 3, 96, 96)
    logits = model.eval()(images)
    # In float32, rounding puts about one of its million ReLUs on the other side of the kink, and
    # that alone moves the earlier layers' gradients by more than 1e-3.
    trained = model.double().train()(images.double())
    return model, logits, F.cross_entropy(trained, torch.tensor([1, 20, 300, 999]))


def gpt2():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "generate_text.py"))
    model, tokenizer = example["pretrained"]()
    tokens = torch.tensor([tokenizer.encode("A rushlight is a candle made from a rush.").ids])
    logits = model(tokens)
    return model, logits, F.cross_entropy(logits[0, :-1], tokens[0, 1:])


model, logits, loss = {"gpt2": gpt2, "resnet18": resnet18}[sys.argv[1]]()
loss.backward()
gradients = {name: each.grad.numpy() for name, each in model.named_parameters()}
np.savez(sys.argv[2], logits=logits.detach().numpy(), **gradients)
