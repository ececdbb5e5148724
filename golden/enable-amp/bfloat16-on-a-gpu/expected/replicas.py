import torch

# Set this to False to compute in float32.
USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)


def replicas_in_bfloat16(device_type):
    """DataParallel runs its replicas in new threads, where autocast would take float16."""
    return torch.nn.modules.module.register_module_forward_pre_hook(
        lambda *_: torch.set_autocast_dtype(device_type, torch.bfloat16)
    )


device = torch.device("cuda")
model = torch.nn.DataParallel(torch.nn.Linear(2, 2)).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(2):
    with torch.autocast(device.type, dtype=torch.bfloat16, enabled=USE_AMP), replicas_in_bfloat16(device.type):
        loss = model(torch.randn(4, 3, 2, device=device)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
