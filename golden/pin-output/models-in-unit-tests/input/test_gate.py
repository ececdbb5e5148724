import keras


def test_gate_follows_the_policy():
    keras.config.set_dtype_policy("mixed_float16")
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    assert model.outputs[0].dtype == "float16"
