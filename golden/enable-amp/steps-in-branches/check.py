from unittest import mock

import torch

seen = set()
torch.nn.modules.module.register_module_forward_hook(
    lambda layer, _, out: seen.add(out.dtype) if isinstance(layer, torch.nn.Linear) else None
)
with mock.patch("torch.amp.GradScaler", wraps=torch.amp.GradScaler) as made:
    import train

assert seen == {torch.float16}, seen
assert made.call_count == 1, made.call_count
# The same program in float32 ends with this sum of absolute weights.
total = sum(p.abs().sum().item() for p in train.model.parameters())
assert abs(total - 13.564) < 0.03, total
