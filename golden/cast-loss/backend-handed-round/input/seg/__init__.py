from . import losses, nets

_LAYERS = _MODELS = None


def set_framework():
    from tensorflow import keras

    global _LAYERS, _MODELS
    _LAYERS, _MODELS = keras.layers, keras.models
    losses.Base.set_submodules(backend=keras.backend)


def inject(build):
    def wrapper(*args, **kwargs):
        kwargs["layers"] = _LAYERS
        kwargs["models"] = _MODELS
        return build(*args, **kwargs)

    return wrapper


set_framework()
Net = inject(nets.Net)
