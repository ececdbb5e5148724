import torch
import transformers

model = transformers.GPT2LMHeadModel.from_pretrained("base", torch_dtype=torch.float16)
optimizer = torch.optim.AdamW(model.parameters())
for ids in torch.randint(8, (2, 2, 4)):
    loss = model(input_ids=ids, labels=ids).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
