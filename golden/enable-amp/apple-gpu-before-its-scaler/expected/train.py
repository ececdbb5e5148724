import torch

# Set this to False to compute in float32.
USE_AMP = torch.cuda.is_available()

device = torch.device("mps" if torch.backends.mps.is_available() else "cuda")
model = torch.nn.Linear(2, 2).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
scaler = torch.amp.GradScaler("cuda" if device.type == "cuda" else "cpu", enabled=USE_AMP)
for _ in range(2):
    with torch.autocast("cuda" if device.type == "cuda" else "cpu", dtype=torch.float16, enabled=USE_AMP):
        loss = model(torch.randn(4, 3, 2, device=device)).square().mean()
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
