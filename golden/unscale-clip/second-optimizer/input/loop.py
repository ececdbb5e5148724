import torch

body, head = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
slow, fast = torch.optim.Adam(body.parameters()), torch.optim.Adam(head.parameters())
scaler = torch.amp.GradScaler("cpu")
for x in torch.ones(3, 4):
    scaler.scale(head(body(x)).sum()).backward()
    if x.sum() > 0:
        torch.nn.utils.clip_grad_value_(head.parameters(), 0.1)
    scaler.step(slow)
    scaler.step(fast)
    scaler.update()
