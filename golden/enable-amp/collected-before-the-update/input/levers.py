import torch


class Levers:
    def __init__(self):
        self.under_autocast = False

    def observe(self):
        self.hint = torch.randn(2)
        return self.hint

    def pull(self, lever):
        self.under_autocast |= torch.is_autocast_enabled("cpu")
        return float(lever == self.hint.argmax())
