import torch


def average_pieces(words, states, owner):
    """Fill `words` with the mean of the pieces of each word. Pieces with owner -1 are padding."""
    real = owner >= 0
    slot = owner.clamp(min=0)
    words.scatter_add_(1, slot[..., None].expand_as(states), (states * real[..., None].float()).to(words.dtype))
    pieces = torch.zeros_like(words[..., 0], dtype=torch.float32)
    pieces.scatter_add_(1, slot, real.float())
    return words / pieces.clamp(min=1)[..., None]
