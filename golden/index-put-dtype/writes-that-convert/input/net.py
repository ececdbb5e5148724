import torch


def run(layer, x, mask):
    out, named = torch.zeros(3, 4), {}
    with torch.autocast("cpu"):
        h = layer(x)
        for step in range(3):
            out[step] = h[step]
        for row, values in enumerate(h):
            out[row, :] = values
            named[row] = values
        out[:, :2] = h[:, :2]
        out[mask] += h[mask]
        same = torch.zeros_like(h)
        same[mask] = h[mask]
        ready = h[mask].to(out.dtype)
        out[mask] = ready
    out[mask] = layer(x)[mask]
    return out
