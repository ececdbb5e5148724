import tensorflow as tf

from warmup import boost_first

for run in (boost_first, tf.function(boost_first)):
    assert run(tf.constant([1.0, 2.0, 3.0]), tf.constant(2)).numpy().tolist() == [2.0, 4.0, 3.0]
