import torch
from transformers import GPT2LMHeadModel

model = GPT2LMHeadModel.from_pretrained("base")
optimizer = torch.optim.AdamW(model.parameters())
for ids in torch.randint(8, (2, 2, 4)):
    loss = model(input_ids=ids, labels=ids).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
