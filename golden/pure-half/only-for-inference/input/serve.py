import keras

keras.config.set_floatx("float16")
print(keras.models.load_model("net.keras").predict([[1.0]]))
