import tensorflow as tf

from adversarial import critic_loss

scores = tf.constant([301.0], tf.float16)
assert float(critic_loss(scores, scores)) == 300.0**2 + 301.0**2
