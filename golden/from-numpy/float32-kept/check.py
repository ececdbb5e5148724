import torch

from narrow import outputs

assert {output.dtype for output in outputs} == {torch.float32}
