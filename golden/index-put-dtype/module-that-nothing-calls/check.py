import torch

from experts import Routed

model, x, chosen = Routed(), torch.rand(3, 4), torch.tensor([True, False, True])
wanted = model(x, chosen)
with torch.autocast("cpu", dtype=torch.bfloat16):
    torch.testing.assert_close(model(x, chosen), wanted, atol=0.03, rtol=0)
assert model.double()(x.double(), chosen).dtype == torch.float64
