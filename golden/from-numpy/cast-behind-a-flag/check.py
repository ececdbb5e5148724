import torch

import feed

assert feed.output.dtype == torch.float32
