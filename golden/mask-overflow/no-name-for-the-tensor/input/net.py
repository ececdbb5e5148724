import torch


def weights(queries, k, padding):
    return [(q @ k).masked_fill(padding, -1e9).softmax(-1) for q in queries]
