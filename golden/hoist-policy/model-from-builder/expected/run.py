import keras

from nets import regressor


def run(batches):
    keras.config.set_dtype_policy("mixed_bfloat16")
    model = regressor()
    for batch in batches:
        model(batch)
    return model
