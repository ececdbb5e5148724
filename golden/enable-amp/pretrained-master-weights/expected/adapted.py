import peft
import torch
import transformers

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)

base = transformers.AutoModelForCausalLM.from_pretrained("base", dtype=torch.bfloat16)
model = peft.get_peft_model(base, peft.LoraConfig())
optimizer = torch.optim.AdamW(model.parameters())
for ids in torch.randint(8, (2, 2, 4)):
    with torch.autocast(next(model.parameters()).device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        loss = model(input_ids=ids, labels=ids).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
