from tensorflow.keras.layers import Dense, Dropout
from tensorflow.keras.models import Sequential


def mlp(classes, depth=2):
    net = Sequential()
    for _ in range(depth):
        net.add(Dense(8, activation="relu"))
        net.add(Dropout(0.1))
    if classes == 0:
        net.add(Dense(1))
    elif classes == 2:
        net.add(Dense(1, activation="sigmoid"))
    else:
        net.add(Dense(classes, activation="softmax"))
    return net
