import torch

from prepare import centred, noisy, one_hot, scaled

assert {t.dtype for t in (scaled, centred, noisy, one_hot)} == {torch.float32}
