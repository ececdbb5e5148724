import torch


def to_array(tensor):
    return tensor.detach().cpu().numpy()


def predict(model, x):
    with torch.autocast("cpu"):
        out = model(x)
    return to_array(out), to_array(out.argmax(1))
