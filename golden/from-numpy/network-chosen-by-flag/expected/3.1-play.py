from torch import from_numpy

from nets import *


class Player:
    def __init__(self, brain):
        self.brain = brain

    def values(self, frames):
        return self.brain(from_numpy(frames).float())


def make_player(normed):
    return Player(Normed() if normed else Shallow())
