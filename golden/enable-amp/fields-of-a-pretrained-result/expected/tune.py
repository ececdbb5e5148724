import torch
from transformers import AutoModelForCausalLM

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)


def to_float32(value):
    """Cast the half-precision tensors in a result of autocast to float32."""
    if isinstance(value, torch.Tensor):
        return value.float() if value.dtype in (torch.float16, torch.bfloat16) else value
    if isinstance(value, dict):
        for key in list(value):
            value[key] = to_float32(value[key])
    elif isinstance(value, (list, tuple)):
        return getattr(value, "_make", type(value))(map(to_float32, value))
    elif (
        hasattr(value, "__dataclass_fields__")
        or isinstance(value, torch.distributions.Distribution)
        or type(value).__name__.endswith("Namespace")
    ):
        to_float32(getattr(value, "__dict__", None))
    return value


model = AutoModelForCausalLM.from_pretrained("pretrained", dtype=torch.float32 if USE_AMP else None)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for ids in torch.ones(2, 1, 3, dtype=torch.long):
    with torch.autocast(next(model.parameters()).device.type, dtype=torch.bfloat16, enabled=USE_AMP):
        outputs = model(input_ids=ids, labels=ids)
    outputs = to_float32(outputs)
    outputs.loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    scores = outputs.logits.detach().cpu().numpy()
