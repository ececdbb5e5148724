"""What switches torch's autocast on. The records say what it does to each operation."""

import re

from ampfix.analysis.library.names import words

DEVICES = ("cpu", "cuda")
DEFAULT_DTYPES = {"cpu": "bfloat16", "cuda": "float16"}

BY_DEVICE = ("torch.autocast", "torch.amp.autocast", "torch.amp.autocast_mode.autocast")
"""They take `(device_type, dtype, enabled)`."""

OF_ONE_DEVICE = {
    "torch.cuda.amp.autocast": "cuda",
    "torch.cuda.amp.autocast_mode.autocast": "cuda",
    "torch.cpu.amp.autocast": "cpu",
}
"""They take `(enabled, dtype)`."""

CONTEXTS = (*BY_DEVICE, *OF_ONE_DEVICE)

BCE = ("torch.nn.functional.binary_cross_entropy", "torch.nn.BCELoss")
"""The losses that CUDA autocast refuses."""

MODEL_OUTPUTS = words("logits out last_hidden_state pooler_output sample")
MODEL_METHOD = re.compile(r"(forward|encode|decode|embed|extract)\w*")
