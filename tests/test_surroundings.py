"""An edit means the right thing where it lands: its names, imports, quotes and comments."""

from textwrap import dedent

import pytest
from support import after, migrate

MASK = "def attend(q, mask):\n    return (q @ q.mT).masked_fill(mask, -1e9).softmax(-1)\n"
LOSS = "def squared(y_true, y_pred):\n    return (y_true - y_pred) ** 2\n"
COMPILE = "model = Sequential([layers.Dense(1)])\nmodel.compile(loss=squared)\n"
KERAS = "from keras import Sequential, layers\n"
CHOICE = "import os\nos.environ['KERAS_BACKEND'] = 'jax'\n"


def masked(head, **others):
    return after(migrate({"main.py": dedent(head) + MASK} | others, "mask-overflow"))


@pytest.mark.parametrize(
    ("head", "is_there"),
    [
        ("if TYPE_CHECKING:\n    import torch\n", False),
        ("if typing.TYPE_CHECKING:\n    import torch\nelse:\n    torch = None\n", False),
        ("if not TYPE_CHECKING:\n    pass\nelse:\n    import torch\n", False),
        ("if __name__ == '__main__':\n    import torch\n", False),
        ("try:\n    import apex\n    import torch\nexcept ImportError:\n    pass\n", False),
        ("def load():\n    global torch\n    import torch\n", False),
        ("try:\n    import torch\nexcept ImportError:\n    torch = None\n", True),
        ("if a:\n    import torch\nelse:\n    import torch.nn\n", True),
        ("if a:\n    import torch\nelse:\n    raise SystemExit\n", True),
    ],
)
def test_an_import_that_may_not_have_run_is_made_where_it_is_needed(head, is_there):
    text = masked(head)
    assert text.startswith(head) and "torch.finfo" in text
    assert ("mask):\n    import torch\n" in text) != is_there


def test_an_import_below_the_function_serves_until_the_function_is_called():
    assert after(migrate(f"{MASK}import torch\n", "mask-overflow")).count("import") == 1
    text = after(migrate(f"{MASK}attend(a, b)\nimport torch\n", "mask-overflow"))
    assert text.index("import torch") < text.index("attend(a")


@pytest.mark.parametrize(
    ("head", "is_builtin"),
    [
        ("from numpy import *\n", False),
        ("from tools import *\n", False),
        ("from limits import *\n", False),
        ("from math import *\n", True),
        ("from torch.nn import *\n", True),
    ],
)
def test_a_star_import_may_replace_a_built_in(head, is_builtin):
    others = {"tools.py": "from pylab import *\n", "limits.py": "max = 3\n"}
    assert ("max(-1e9" in masked(f"import torch\n{head}", **others)) == is_builtin


def test_a_new_import_replaces_no_name_of_a_file_that_takes_everything():
    user = f"import tensorflow.compat.v1 as tf\nfrom main import *\n{KERAS}{COMPILE}tf.Session()\n"
    text = after(migrate({"main.py": LOSS, "user.py": user}, "cast-loss"))
    assert text.startswith("import tensorflow as amp_tf\n")


@pytest.mark.parametrize(
    ("head", "cast"),
    [
        (KERAS, "keras.ops.cast"),
        (f"import tensorflow as tf\n{KERAS}data = tf.data.Dataset.range(3)\n", "keras.ops.cast"),
        (f"{CHOICE}import tensorflow as tf\n{KERAS}tf.random.set_seed(0)\n", "keras.ops.cast"),
        (f"import tensorflow as flow\n{KERAS}tape = flow.GradientTape()\n", "flow.cast"),
        (f"{KERAS}from keras import backend as K\nK.set_image_dim_ordering('tf')\n", "tf.cast"),
        (KERAS.replace("keras", "tensorflow.keras"), "tf.cast"),
        (KERAS.replace("keras", "tf_keras"), "tf.cast"),
    ],
)
def test_keras_3_gets_its_own_operations(head, cast):
    assert f"y_pred = {cast}(y_pred" in after(migrate(head + LOSS + COMPILE, "cast-loss"))


def test_keras_2_has_no_ops():
    result = migrate(f"import keras\n{KERAS}{LOSS}{COMPILE}", "cast-loss", target={"keras": "2.12"})
    assert "y_pred = tf.cast(y_pred" in after(result)


@pytest.mark.parametrize(
    ("main", "user", "follows"),
    [
        (f"import numpy\n{CHOICE}import json\n", "", "import json\n"),
        (f"import numpy\n{CHOICE}", "", "'jax'\n\n"),
        ("import numpy\nx = 1\nimport settings\n", "", "import settings\n"),
        ("import numpy\n", f"{CHOICE}from main import squared\n", "import numpy\n"),
        ("import numpy\n", f"from main import squared\n{CHOICE}", "y_pred):\n    "),
        ("import numpy\n", "from main import squared\nimport settings\n", "y_pred):\n    "),
        ("import os\ndef f():\n    os.putenv('CUDA_VISIBLE_DEVICES', '')\n", "", "y_pred):\n    "),
        ("import os\ndef f():\n    os.environ['MASTER_PORT'] = '1'\n", "", "import os\n"),
    ],
)
def test_a_framework_is_not_imported_before_it_is_configured(main, user, follows):
    user = (user or "from main import squared\n") + KERAS + COMPILE
    files = {"main.py": main + LOSS, "user.py": user, "settings.py": CHOICE}
    text = after(migrate(files, "cast-loss"))
    assert f"{follows}import keras\n" in text and text.index("import keras") < text.index("cast")


@pytest.mark.parametrize(
    ("string", "wanted"),
    [
        ('f"{@}"', "dtype='float32'"),
        ("f'{@}'", 'dtype="float32"'),
        ('f"""{@}"""', 'dtype="float32"'),
        ("""f"{f'{@}'}" """, None),
        ('f"{@=}"', None),
    ],
)
def test_quotes_in_an_f_string(string, wanted):
    code = string.replace("@", "Sequential([layers.Dense(1)]).fit()")
    result = migrate(f"{KERAS}print({code})\n", "pin-output")
    assert wanted in after(result) if wanted else "f-string" in result.remaining[0].message


LOOP = """\
import numpy as np
import torch

model = torch.nn.Linear(4, 2)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(3):
    {above}
    model(torch.from_numpy(np.random.rand(3, 4))).sum().backward(){beside}
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("above", "beside"),
    [("", "  # ampfix: ignore[from-numpy] as it is"), ("# ampfix: ignore[from-numpy]", "")],
)
def test_an_ignore_comment_holds_for_each_part_of_a_split_statement(above, beside):
    text = after(migrate(LOOP.format(above=above, beside=beside), enable="float16"))
    assert ".float()" not in text and not migrate(text, enable="float16").files
    assert "scaler.step(optimizer)\n" in text


@pytest.mark.parametrize("pragma", ["# noqa: E501", "# type: ignore[call-arg]  # why"])
def test_a_pragma_follows_its_code(pragma):
    text = after(migrate(LOOP.format(above="", beside=f"  {pragma}"), enable="float16"))
    assert f".sum()  {pragma}\n" in text and text.count(pragma) == 1

    text = after(migrate(f"import torch\n{MASK[:-1]}  {pragma}\n", "mask-overflow"))
    assert f"q.mT  {pragma}" in text and text.count(pragma) == 2


def test_a_pragma_is_not_pushed_to_the_line_of_a_new_argument():
    layer = "layers.Dense(1,\n    name=unknown{}"
    code = f"{KERAS}model = Sequential([{layer}\nmodel.fit()\n"
    text = after(migrate(code.format(")])  # noqa: F821"), "pin-output"))
    assert text == code.format(',  # noqa: F821\n    dtype="float32")])')


def test_a_cast_that_is_imported_by_itself_needs_no_other_name():
    head = "from tensorflow import cast\nfrom tensorflow.keras import Sequential, layers\n"
    assert 'y_pred = cast(y_pred, "float32")' in after(migrate(head + LOSS + COMPILE, "cast-loss"))


def test_a_function_that_imports_for_itself_is_edited_below_its_imports():
    loss = LOSS.replace(":\n", ':\n    """Why."""\n    import keras as k\n')
    text = after(migrate(KERAS + loss + COMPILE, "cast-loss"))
    assert "import keras as k\n    y_true = k.ops.cast(" in text and text.count("import") == 2


def test_a_built_in_whose_name_is_taken_is_named_in_full():
    text = after(migrate("next = 0\n" + LOOP.format(above="", beside=""), enable="float16"))
    assert text.index("import builtins") < text.index("builtins.next(model.parameters())")


def test_a_new_parameter_gets_its_own_line_in_an_exploded_signature():
    engine = dedent("""\
        import torch

        def epoch(
            model,
            optimizer,  # Any
        ):
            for x in torch.rand(3, 4):
                model(x).sum().backward()
                optimizer.step()
        """)
    main = (
        "from engine import epoch\n"
        + LOOP.partition("    {above}")[0]
        + "    epoch(model, optimizer)\n"
    )
    result = migrate({"main.py": main, "engine.py": engine}, enable="float16")
    assert "    optimizer,  # Any\n    scaler,\n):" in after(result, "engine.py")


def test_a_lambda_in_a_public_function_keeps_float64():
    code = """\
        import torch

        def spectrum():
            return lambda x: torch.fft.rfft(x)

        with torch.autocast("cuda"):
            spectrum()(torch.nn.Linear(4, 4)(torch.ones(4)))
        """
    result = migrate({"lib/__init__.py": "", "lib/fft.py": code}, "float32-only-op")
    assert "torch.promote_types(x.dtype, torch.float32)" in after(result, "lib/fft.py")
