import keras


class Logged(keras.Model):
    def test_step(self, data):
        print("testing")
        return super().test_step(data)


row = keras.Input((12,))
hidden = keras.layers.Dense(24, activation="relu")(row)
model = Logged(row, keras.layers.Dense(1)(hidden))
