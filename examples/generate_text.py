"""Continue a text with distilgpt2, written out in plain PyTorch. It downloads 350 MB of weights.

pip install huggingface_hub "tokenizers<1" safetensors
rushlight run examples/generate_text.py "Once upon a time"
"""

import argparse

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import nn

MODEL = "distilbert/distilgpt2"
WORDS, POSITIONS, WIDTH, HEADS, LAYERS = 50257, 1024, 768, 12, 6


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.attn = nn.ModuleDict(
            {"c_attn": nn.Linear(WIDTH, 3 * WIDTH), "c_proj": nn.Linear(WIDTH, WIDTH)}
        )
        self.mlp = nn.ModuleDict(
            {"c_fc": nn.Linear(WIDTH, 4 * WIDTH), "c_proj": nn.Linear(4 * WIDTH, WIDTH)}
        )

    def forward(self, x):
        heads = self.attn.c_attn(self.ln_1(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.attn.c_proj(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp.c_proj(F.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh"))


class Gpt2(nn.Module):
    def __init__(self):
        super().__init__()
        self.wte, self.wpe = nn.Embedding(WORDS, WIDTH), nn.Embedding(POSITIONS, WIDTH)
        self.h, self.ln_f = nn.Sequential(*(Block() for _ in range(LAYERS))), nn.LayerNorm(WIDTH)

    def forward(self, tokens):
        x = self.wte(tokens) + self.wpe(torch.arange(tokens.shape[1]))
        return F.linear(self.ln_f(self.h(x)), self.wte.weight)


def pretrained():
    with torch.device("meta"):
        model = Gpt2()
    saved = load_file(hf_hub_download(MODEL, "model.safetensors"))
    weights = {name: saved[f"transformer.{name}"] for name in model.state_dict()}
    # The file keeps each linear layer as (inputs, outputs).
    model.load_state_dict({k: w.t() if ".c_" in k else w for k, w in weights.items()}, assign=True)
    return model, Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The lighthouse keeper lit")
    parser.add_argument("--steps", type=int, default=30, help="how many tokens to add")
    options = parser.parse_args()
    model, tokenizer = pretrained()
    tokens = torch.tensor([tokenizer.encode(options.prompt).ids])
    if not tokens.numel():
        parser.error("the prompt is empty")
    torch.manual_seed(0)
    with torch.no_grad():
        for number in range(options.steps):
            likeliest = model(tokens[:, -POSITIONS:])[:, -1].log_softmax(-1).topk(40)
            choice = torch.multinomial(likeliest.values.exp(), 1)
            tokens = torch.cat([tokens, likeliest.indices.gather(1, choice)], 1)
            print(f"step {number + 1}: loss {-likeliest.values.gather(1, choice).item():.6g}")
    print(tokenizer.decode(tokens[0].tolist()))


if __name__ == "__main__":
    main()
