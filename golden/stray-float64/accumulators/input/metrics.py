import torch


def mean_output(model, batches):
    total = torch.zeros(1, dtype=torch.float64)
    for batch in batches:
        total += model(batch).double().sum()
    return total / len(batches)


mean = mean_output(torch.nn.Linear(2, 1), [torch.ones(1, 2)])
