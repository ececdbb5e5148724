import tensorflow as tflow


def rmse(y_true, y_pred):
    y_pred = tflow.cast(y_pred, "float64" if y_pred.dtype == "float64" else "float32")
    y_true = tflow.cast(y_true, y_pred.dtype)
    return tflow.sqrt(tflow.reduce_mean(tflow.square(y_true - y_pred)))
