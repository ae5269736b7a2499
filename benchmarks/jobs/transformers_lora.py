"""transformers and peft: generate with distilgpt2, fine-tune it with LoRA, and run a small MoE."""

import torch
from common import lap, report, seed, steps
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, MixtralConfig

NAME = "distilbert/distilgpt2"

seed()
tokens = AutoTokenizer.from_pretrained(NAME)("The heat equation describes how", return_tensors="pt")
model = AutoModelForCausalLM.from_pretrained(NAME, use_kernels=False)
lap("load")
text = model.generate(**tokens, max_new_tokens=24, do_sample=False, pad_token_id=0)
lap("generate")
seed()
model = get_peft_model(model, LoraConfig(r=4, target_modules=["c_attn"], fan_in_fan_out=True))
optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], 1e-3)
losses = []
for _ in range(steps(5)):
    optimizer.zero_grad()
    loss = model(text, labels=text).loss
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
lap("train")
seed()
config = MixtralConfig(
    vocab_size=64,
    hidden_size=32,
    intermediate_size=48,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    num_local_experts=4,
)
ids = torch.randint(64, (2, 9))
experts_loss = AutoModelForCausalLM.from_config(config)(ids, labels=ids).loss
experts_loss.backward()
report(text=text[0].tolist(), loss=losses[:5], experts=experts_loss.item())
