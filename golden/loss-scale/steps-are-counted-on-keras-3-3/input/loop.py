import keras
import tensorflow as tf

keras.config.set_dtype_policy("mixed_float16")
model, optimizer = keras.layers.Dense(1), keras.optimizers.SGD()
while optimizer.iterations < 10:
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(tf.ones((2, 2))))
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
