import torch
import zoo

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)


class Net(torch.nn.Module):
    def forward(self, x):
        hidden = self.body(x)
        return torch.log_softmax(hidden, -1), 0.1 * torch.mean(hidden)


model, net = zoo.create(), Net()
optimizer = torch.optim.SGD([*model.parameters(), *net.parameters()], 0.1)
for batch in zoo.batches():
    with torch.autocast(next(model.parameters()).device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        outputs = model(**batch)
        scores, penalty = net(outputs.logits)
        loss = outputs.loss + penalty - scores[0, 0]
    scores = scores.float()
    penalty = penalty.float()
    loss.backward()
    optimizer.step()
    print(outputs.loss.item(), outputs["logits"].argmax(-1))
    zoo.log(scores, penalty)
