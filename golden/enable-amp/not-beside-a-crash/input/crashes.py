import nets
import torch

model = nets.Custom(2, 2)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for x in torch.randn(2, 4, 2):
    loss = model(x).mean()
    loss.backward()
    optimizer.step()
