import gc

from keras import backend


def release():
    backend.clear_session()
    gc.collect()
