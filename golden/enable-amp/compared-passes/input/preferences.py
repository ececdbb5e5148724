import torch

torch.manual_seed(0)
policy = torch.nn.Linear(4, 6)
optimizer = torch.optim.SGD(policy.parameters(), 0.1)
x = 9 * torch.randn(8, 4)
with torch.no_grad():
    reference = policy(x).log_softmax(-1)
for _ in range(1):
    margin = policy(x).log_softmax(-1) - reference
    loss = -torch.nn.functional.logsigmoid(margin[:, 0] - margin[:, 1]).mean()
    loss.backward()
    optimizer.step()
first = margin.detach().exp()
