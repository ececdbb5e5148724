from unittest import mock

import torch

scaler = torch.amp.GradScaler
with mock.patch.object(scaler, "update", autospec=True, side_effect=scaler.update) as update:
    import train  # noqa: F401

assert update.call_count == 3
