import torch


class Result:
    def __init__(self, logits):
        self.logits = logits
        self.loss = logits.square().mean()


net = torch.nn.Linear(4, 2)
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
for x in torch.ones(2, 3, 4):
    outputs = Result(net(x))
    outputs.loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    scores = outputs.logits.detach().numpy()
