import tensorflow as tf

print(tf.ones(1))
