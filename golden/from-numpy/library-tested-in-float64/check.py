import torch

import filters

assert filters.predict().dtype == torch.float32
for dtype in (torch.float32, torch.float64):
    torch.testing.assert_close(filters.Smooth()(torch.ones(3, dtype=dtype)), torch.ones(3, dtype=dtype))
