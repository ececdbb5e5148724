import torch

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)

torch.manual_seed(0)
policy = torch.nn.Linear(4, 6)
optimizer = torch.optim.SGD(policy.parameters(), 0.1)
x = 9 * torch.randn(8, 4)
with torch.no_grad():
    with torch.autocast(next(policy.parameters()).device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        reference = policy(x).float().log_softmax(-1)
for _ in range(1):
    with torch.autocast(next(policy.parameters()).device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        margin = policy(x).float().log_softmax(-1) - reference
        loss = -torch.nn.functional.logsigmoid(margin[:, 0] - margin[:, 1]).mean()
    margin = margin.float()
    loss.backward()
    optimizer.step()
first = margin.detach().exp()
