import threading

import keras

for width in (4, 8):

    def work(width=width):
        keras.config.set_dtype_policy("mixed_float16")
        keras.layers.Dense(width)

    threading.Thread(target=work).start()
