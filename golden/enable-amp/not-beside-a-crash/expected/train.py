import nets
import torch

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)

model = nets.plain()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for x in torch.randn(2, 4, 2):
    with torch.autocast(next(model.parameters()).device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        loss = model(x).mean()
    loss.backward()
    optimizer.step()
