import pick
import torch

assert pick.one_hot().tolist() == [[0, 1], [1, 0]]
assert pick.chosen(torch.tensor([0, 1])).tolist() == [[1], [2]]
assert pick.counts(torch.tensor([0, 2, 2, 2])).tolist() == [1, 0, 3]
