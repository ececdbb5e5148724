import keras

from nets import regressor


def run(batches):
    model = regressor()
    for batch in batches:
        keras.config.set_dtype_policy("mixed_bfloat16")
        model(batch)
    return model
