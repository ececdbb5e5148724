import peft
import torch
import transformers

base = transformers.AutoModelForCausalLM.from_pretrained("base", dtype=torch.bfloat16)
model = peft.get_peft_model(base, peft.LoraConfig())
optimizer = torch.optim.AdamW(model.parameters())
for ids in torch.randint(8, (2, 2, 4)):
    loss = model(input_ids=ids, labels=ids).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
