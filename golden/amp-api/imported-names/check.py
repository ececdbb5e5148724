import warnings

import torch

warnings.simplefilter("error", FutureWarning)
import steps

assert steps.scaler().get_scale() == 256.0
assert steps.product(torch.eye(2)).dtype == torch.float16
assert steps.plain(torch.eye(2)).dtype == torch.float32
