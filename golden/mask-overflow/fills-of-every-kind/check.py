import torch

import net

q, k = torch.randn(2, 1, 2, 4)
keep = torch.tensor([[[True, False], [False, False]]])
full = net.weights(q, k, keep)
torch.testing.assert_close(full[:5, 0], torch.tensor([[1.0, 0.0], [0.5, 0.5]]).expand(5, 2, 2))
for dtype in (torch.float16, torch.bfloat16):
    with torch.autocast("cpu", dtype=dtype):
        torch.testing.assert_close(net.weights(q, k, keep).float(), full, atol=0.03, rtol=0)
