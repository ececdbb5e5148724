from transformers import GPT2Config, GPT2LMHeadModel

config = GPT2Config(vocab_size=8, n_embd=8, n_layer=1, n_head=1, n_positions=4)
GPT2LMHeadModel(config).save_pretrained("pretrained")

import own  # noqa: E402
import tune  # noqa: E402

assert own.USE_AMP and tune.USE_AMP
assert own.scores.dtype == tune.scores.dtype == "float32"
