layers = None
models = None


def submodules(kwargs):
    return kwargs.get("layers"), kwargs.get("models")


def build(classes):
    image = layers.Input((4, 4, 1))
    hidden = layers.Conv2D(2, 1)(image)
    return models.Model(image, layers.Conv2D(classes, 1, activation="sigmoid")(hidden))


def Net(classes=1, **kwargs):
    global layers, models
    layers, models = submodules(kwargs)
    return build(classes)
