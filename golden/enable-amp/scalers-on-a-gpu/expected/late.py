import os
import sys

import torch

# Set this to False to compute in float32.
USE_AMP = True


scaler = torch.amp.GradScaler("cpu", enabled=USE_AMP)


def step(model, x):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with torch.autocast("cuda", dtype=torch.float16, enabled=USE_AMP):
        loss = 0.1 * model(x.cuda()).mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()


def main():
    os.environ["CUDA_VISIBLE_DEVICES"] = sys.argv[1]
    model = torch.nn.Linear(2, 1).cuda()
    for x in torch.randn(2, 1, 2):
        step(model, x)


main()
