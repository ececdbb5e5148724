import torch

import replay

try:
    replay.step(torch.ones(1, 2))
except RuntimeError as error:
    assert "dtype" in str(error), error
else:
    raise AssertionError("the backward pass ran")
