import torch.utils.data


class Table(torch.utils.data.Dataset):
    def __len__(self):
        return len(self.rows)
