class Decaying:
    def __init__(self, base):
        self.base, self.steps = base, 0

    def advance(self):
        self.steps += 1
        self.base.param_groups[0]["lr"] = 0.2 / self.steps**0.25
        self.base.step()
        self.base.zero_grad()
