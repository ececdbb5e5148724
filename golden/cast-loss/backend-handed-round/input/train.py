import seg


def compiled():
    model = seg.Net()
    model.compile("sgd", loss=seg.losses.Dice())
    return model
