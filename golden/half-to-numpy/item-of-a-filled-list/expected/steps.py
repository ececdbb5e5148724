import torch


def last_output():
    layer, outputs = torch.nn.Linear(3, 3), []
    with torch.autocast("cpu", dtype=torch.bfloat16):
        for _ in range(2):
            outputs.append(layer(torch.ones(3)))
    return outputs[-1].detach().float().numpy()
