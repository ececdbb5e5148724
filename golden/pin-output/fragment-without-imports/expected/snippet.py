model = tf.keras.Sequential([layers.Dense(64, activation="relu"), layers.Dense(10, dtype="float32")])
