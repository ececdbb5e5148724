import torch
import zoo


class Net(torch.nn.Module):
    def forward(self, x):
        hidden = self.body(x)
        return torch.log_softmax(hidden, -1), 0.1 * torch.mean(hidden)


model, net = zoo.create(), Net()
optimizer = torch.optim.SGD([*model.parameters(), *net.parameters()], 0.1)
for batch in zoo.batches():
    outputs = model(**batch)
    scores, penalty = net(outputs.logits)
    loss = outputs.loss + penalty - scores[0, 0]
    loss.backward()
    optimizer.step()
    print(outputs.loss.item(), outputs["logits"].argmax(-1))
    zoo.log(scores, penalty)
