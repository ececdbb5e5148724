def prepare(model):
    model.compile(optimizer="adam", loss={"ctc": lambda y_true, y_pred: y_pred})
