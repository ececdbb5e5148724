import torch
from scipy import sparse
from torch.utils.data import Dataset


class CellCounts(Dataset):
    def __init__(self, study):
        matrix = study.matrix
        if sparse.issparse(matrix):
            matrix = matrix.toarray()
        self.counts = torch.tensor(matrix, dtype=torch.float32)
        self.depth = self.counts.sum(-1)

    def __len__(self):
        return len(self.counts)

    def __getitem__(self, row):
        return self.counts[row, :], self.depth[row]
