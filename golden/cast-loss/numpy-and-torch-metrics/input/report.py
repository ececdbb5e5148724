import numpy as np
import tensorflow as tf
from sklearn.metrics import f1_score


def mape(y_true, y_pred):
    return np.mean(np.abs((y_true - y_pred) / y_true))


def macro_f1(y_true, y_pred):
    return f1_score(y_true, y_pred.argmax(axis=1), average="macro")


def evaluate(path, x, y):
    return mape(y, tf.keras.models.load_model(path).predict(x))
