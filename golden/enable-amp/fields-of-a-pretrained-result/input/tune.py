import torch
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained("pretrained")
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for ids in torch.ones(2, 1, 3, dtype=torch.long):
    outputs = model(input_ids=ids, labels=ids)
    outputs.loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    scores = outputs.logits.detach().cpu().numpy()
