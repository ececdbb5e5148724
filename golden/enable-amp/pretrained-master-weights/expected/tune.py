import torch
from transformers import AutoConfig, AutoModelForCausalLM

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)

config = AutoConfig.from_pretrained("base")
teacher = AutoModelForCausalLM.from_pretrained("base")
teacher.eval()
model = AutoModelForCausalLM.from_pretrained("base", dtype=torch.float32 if USE_AMP else None)
optimizer = torch.optim.AdamW(model.parameters())
for ids in torch.randint(8, (2, 2, 4)):
    with torch.autocast(next(model.parameters()).device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        loss = model(input_ids=ids, labels=ids).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
