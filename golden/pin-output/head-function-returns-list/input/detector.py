import tensorflow as tf

from heads import detection_heads

features = tf.keras.Input((6,))
detector = tf.keras.Model(inputs=features, outputs=detection_heads(features))
