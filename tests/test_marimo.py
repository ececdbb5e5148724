"""marimo notebooks: values are followed from cell to cell, and the cells stay valid."""

import pytest
from support import after, migrate

IMPORTS = """
@app.cell
def _():
    import numpy as np
    import torch
    return np, torch
"""
DATA = """
@app.cell(hide_code=True)
def _(np):
    rows = np.random.rand(4, 3)
    return (rows,)
"""
MODEL = """
@app.cell
def _(
    rows,
    torch,
):
    torch.nn.Linear(3, 1)(torch.from_numpy(rows))
    return
"""
SETUP = "\nwith app.setup:\n    import numpy as np\n    import torch\n"
LOSS = """
@app.cell
def _():
    import tensorflow as tf

    def error(y_true, y_pred):
        return tf.reduce_mean(tf.square(y_true - y_pred))
    return error, tf

@app.cell
def _(error, tf):
    model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
    model.compile(loss=error)
    return
"""


def notebook(*cells):
    head = 'import marimo\n\napp = marimo.App(width="medium")\n'
    return f'{head}{"".join(cells)}\nif __name__ == "__main__":\n    app.run()\n'


@pytest.mark.parametrize(
    "cells",
    [(IMPORTS, DATA, MODEL), (DATA, MODEL, IMPORTS), (SETUP, DATA, MODEL)],
    ids=["in-order", "imports-last", "setup"],
)
def test_a_hazard_that_spans_cells_is_fixed(cells):
    code = notebook(*cells)
    assert after(migrate(code)) == code.replace("from_numpy(rows)", "from_numpy(rows).float()")


def test_statements_are_added_inside_a_cells_function():
    result = migrate(notebook(LOSS), "cast-loss")
    assert "y_pred):\n        y_true = tf.cast(y_true, tf.float32)\n" in after(result)


def test_an_argument_may_take_a_line_of_its_own():
    code = notebook(LOSS).replace("Dense(1)", "Dense(\n        1,\n    )")
    assert '1,\n        dtype="float32",\n' in after(migrate(code, "pin-output"))


def test_no_statement_is_added_to_a_cell_itself():
    code = notebook(LOSS).replace("compile(loss=error)", "fit(rows)")
    [finding] = migrate(code, "enable-amp", enable="bfloat16").findings
    assert finding.fix is None and "statement of a marimo cell" in finding.message


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ((IMPORTS, MODEL, DATA), "cell at line 12 uses rows from the cell at line 20"),
        ((IMPORTS, '\napp._unparsable_cell("x = (")\n'), "cell at line 11 has a syntax error"),
    ],
)
def test_a_notebook_that_cannot_be_read_from_top_to_bottom_is_listed(cells, reason):
    [skipped] = migrate(notebook(*cells)).skipped
    assert reason in skipped.reason
