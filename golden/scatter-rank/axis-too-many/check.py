import edit
import tensorflow as tf

losses = tf.constant([0.5, 2.0, 4.0])
assert edit.cleared(losses).numpy().tolist() == [0.5, 0, 0]
for run in (lambda f: f, tf.function):
    assert run(edit.clipped)(losses).numpy().tolist() == [0.5, 0, 0]
    assert run(edit.halved)(losses)[0].numpy().tolist() == [0.5, 1, 2]
    assert run(edit.emptied)(losses).numpy().tolist() == [0.5, 0, 0]
    assert run(edit.marked)().numpy().tolist() == [1, 0, 2]
    assert run(edit.doubled)(losses).numpy().tolist() == [0.5, 4, 8]
