import keras


def second_difference(centre, size):
    taps = [1.0, -2.0, 1.0]
    return keras.ops.scatter(indices=keras.ops.reshape([centre - 1, centre, centre + 1], [-1, 1]), values=taps, shape=[size])
