import os
import sys

import torch


def step(model, x):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    loss = 0.1 * model(x.cuda()).mean()
    loss.backward()
    optimizer.step()


def main():
    os.environ["CUDA_VISIBLE_DEVICES"] = sys.argv[1]
    model = torch.nn.Linear(2, 1).cuda()
    for x in torch.randn(2, 1, 2):
        step(model, x)


main()
