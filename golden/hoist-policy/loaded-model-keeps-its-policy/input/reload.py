from tensorflow import keras

keras.mixed_precision.set_global_policy("mixed_float16")
model = keras.models.load_model("trained.keras")
model.summary()
