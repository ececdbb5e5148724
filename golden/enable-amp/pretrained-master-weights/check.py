import runpy

import torch
from transformers import GPT2Config, GPT2LMHeadModel

config = GPT2Config(vocab_size=8, n_positions=4, n_embd=8, n_layer=1, n_head=1)
GPT2LMHeadModel(config).bfloat16().save_pretrained("base")
ran = runpy.run_path("tune.py")
assert (ran["model"].dtype, ran["teacher"].dtype) == (torch.float32, torch.bfloat16)
assert runpy.run_path("ranged/tune.py")["model"].dtype == torch.float32
