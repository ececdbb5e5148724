import torch

import net

assert net.run(True).dtype == torch.bfloat16
assert net.run(False).dtype == torch.float32
