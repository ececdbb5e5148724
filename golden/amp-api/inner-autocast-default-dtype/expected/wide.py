import torch

small, large = torch.nn.Linear(4, 2), torch.nn.Linear(4, 2)


def predict(ratios, counts):
    with torch.autocast("cpu", dtype=torch.float16):
        first = small(ratios)
        with torch.amp.autocast("cpu", dtype=torch.bfloat16):
            second = large(counts)
    return first, second
