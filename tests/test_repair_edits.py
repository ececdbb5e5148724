"""The edits of `ampfix repair`, for runs that the tests describe. No framework runs."""

import ast
import builtins
from textwrap import dedent
from types import SimpleNamespace

import pytest
from verify_support import write

from ampfix import engine
from ampfix.analysis.syntax.nodes import statement_of, text
from ampfix.repair import gradients
from ampfix.repair.clashes import Clashes
from ampfix.repair.code import Code
from ampfix.repair.layers import Layers
from ampfix.repair.regions import Regions
from ampfix.repair.run_fixes import Change, as_rule
from ampfix.results import Place
from ampfix.settings import Settings
from ampfix.sources.discovery import discover
from ampfix.verify.operations import Operand, OpTrace, Retry
from ampfix.verify.positions import Site
from ampfix.verify.probe.retrying import NAME, Retrier
from ampfix.verify.runs import Layer, Run

HALF = "bfloat16"


class Program:
    def __init__(self, folder, source):
        write(folder, {"a.py": source})
        self.code = Code(discover([folder]), Settings(enable=HALF))
        self.numbered = self.code.numbered(Change(), ["a.py"])["a.py"].decode()

    def number(self, code):
        return next(n for n, node in enumerate(self.code.nodes) if text(node) == code)

    def statement(self, code):
        return statement_of(self.code.nodes[self.number(code)])

    def after(self, fixes):
        result = engine.run(self.code.workspace, [as_rule(fixes)], self.code.settings)
        assert not result.skipped
        return result.files["a.py"].after.decode() if result.files else None

    def seen(self, facts, library="torch"):
        """From the slots that are half in each operation. Every one of them gives half."""
        return {
            self.number(code): OpTrace(
                [Operand(slot, None, HALF, library) for slot in slots],
                {HALF},
                library,
                under_autocast=library == "torch",
            )
            for code, slots in facts.items()
        }


@pytest.fixture
def program(tmp_path):
    return lambda source: Program(tmp_path, source)


def test_numbered_operations_compute_the_same_on_the_same_lines(program, monkeypatch):
    source = """
        import collections

        class Base:
            def twice(self, x):
                return x * 2

        class Child(Base):
            def twice(self, x):
                self.total = 1
                self.total += (x +  # +=
                               1)
                return super().twice(x) + len(locals()) + self.total

        def count():
            yield (yield 1) or 2 ** -1

        items = same = [3, 1]
        items += 4, 5
        items[0] = -items[1] ** 2 if items[0] == 3 else 0
        Pair = collections.namedtuple("Pair", "a b")
        match 1 + 2j:
            case 1 + 2j:
                words = f"{max(*items, key=lambda x: -x):>{1 + 2}} {'%d' % 3}"
        result = Child().twice(3), list(count()), same, words, Pair.__module__, 1 < 2 < 3
    """
    numbered = program(source).numbered
    monkeypatch.setattr(builtins, NAME, None, raising=False)
    Retrier(SimpleNamespace(files=SimpleNamespace(definition=lambda _: None)), ()).install()
    plain, watched = {"__name__": "a"}, {"__name__": "a"}
    exec(dedent(source), plain)
    exec(numbered, watched)
    assert numbered.count(NAME) > 15
    assert watched["result"] == plain["result"]
    assert numbered.count("\n") == dedent(source).lstrip("\n").count("\n")


def test_a_function_that_torchscript_reads_is_not_numbered(program):
    source = "@torch.jit.script\ndef f(x): return x + 1\n@tf.function\ndef g(x): return x - 1\n"
    assert [text(node) for node in program(source).code.nodes] == ["x - 1"]


LAYER = """
    import tensorflow as tf

    class Scale(tf.keras.layers.Layer):
        def call(self, x):
            return x * (self.a + x * self.b)
"""


def narrowed(made, largest):
    numbers = made.number("x * self.b"), made.number("self.a + x * self.b")
    retries, seen = [], {}
    for number, (wide, half) in zip(numbers, [(0, "."), (".", 0)], strict=True):
        operand = Operand(wide, None, "float32", "tensorflow")
        retries.append(Retry(number, "cast", HALF, (operand,), "TypeError", "types", largest))
        seen[number] = OpTrace([operand, Operand(half, None, HALF, "tensorflow")])
    return Clashes(made.code, Run("retrying", retries=tuple(retries), operations=seen))


def test_a_narrowed_operand_follows_its_partner_or_its_layer(program):
    made = program(LAYER)
    clashes = narrowed(made, 2.0)
    assert not clashes.bad_downcasts()
    wanted = "x * (tf.cast(self.a, self.compute_dtype) + x * tf.cast(self.b, x.dtype))"
    assert wanted in made.after(clashes.fixes((), {}))


def test_a_large_operand_is_not_fit_for_half(program):
    assert len(narrowed(program(LAYER), 6000.0).bad_downcasts()) == 2


def test_an_ignore_comment_holds_for_a_run_too(program):
    made = program(LAYER.replace("self.b)", "self.b)  # ampfix: ignore[repair]"))
    assert made.after(narrowed(made, 2.0).fixes((), {})) is None


def test_wraps_that_end_together_nest(program):
    made = program("import tensorflow as tf\ny = tf.exp(a * b)\n")
    retries = tuple(
        Retry(made.number(code), "cast", "float32", (Operand(0, None, HALF, "tensorflow"),), "", "")
        for code in ("tf.exp(a * b)", "a * b")
    )
    fixes = Clashes(made.code, Run("retrying", retries=retries)).fixes((), {})
    assert "tf.exp(tf.cast(a * tf.cast(b, tf.float32), tf.float32))" in made.after(fixes)


def test_a_region_grows_back_from_the_fault_and_casts_only_what_enters_it(program):
    made = program("""
        import torch

        def f(q, k):
            scores = q @ k
            soft = torch.tanh(scores)
            return 1 - soft
    """)
    seen = made.seen({"q @ k": [".", 0], "torch.tanh(scores)": [0], "1 - soft": [0]})
    fixes = Regions(made.code, seen).around(made.statement("1 - soft"), "why", "seen")
    bodies = [made.after([fix]).partition("k):\n")[2] for fix in dict.fromkeys(fixes)]
    assert [" ".join(body.split()) for body in bodies] == [
        "scores = q @ k soft = torch.tanh(scores) # float32: why return 1 - soft.float()",
        "scores = q @ k # float32: why soft = torch.tanh(scores.float()) return 1 - soft",
        "# float32: why with torch.autocast(q.device.type, enabled=False): "
        "scores = q.float() @ k.float() soft = torch.tanh(scores) return 1 - soft",
    ]


def test_a_region_asks_for_no_half_inside_but_keeps_its_last_cast(program):
    made = program("""
        import tensorflow as tf

        def f(x, steps):
            return tf.cast(tf.sin(tf.cast(steps, x.dtype)), x.dtype)
    """)
    inner, sine = "tf.cast(steps, x.dtype)", "tf.sin(tf.cast(steps, x.dtype))"
    seen = made.seen({inner: [], sine: [0], f"tf.cast({sine}, x.dtype)": [0]}, "tensorflow")
    fix = next(Regions(made.code, seen).around(made.statement(inner), "why", "seen"))
    assert "tf.cast(tf.sin(tf.cast(steps, tf.float32)), x.dtype)" in made.after([fix])


def test_a_name_cannot_break_out_of_a_comment(program):
    made = program("import torch\ny = 1 - x\n")
    regions = Regions(made.code, made.seen({"1 - x": [0]}))
    fix = next(regions.around(made.statement("1 - x"), "a\nimport os\r" * 40, "seen"))
    assert len(ast.parse(made.after([fix])).body) == 2


LOOP = """
    import torch

    scaler = torch.amp.GradScaler()
    {before}
    for x in data:
        scaler.scale(model(x)).backward()
        {between}
        scaler.step(optimizer)
        scaler.update()
"""


@pytest.mark.parametrize(
    ("source", "at", "wanted"),
    [
        (
            LOOP.format(before="p.register_hook(lambda g: g.clamp(-1, 1))", between=""),
            "p.register_hook(lambda g: g.clamp(-1, 1))",
            "lambda g: (g / scaler.get_scale()).clamp(-1, 1) * scaler.get_scale())",
        ),
        (
            LOOP.format(before="", between="limit(model)"),
            "scaler.step(optimizer)",
            "backward()\n    scaler.unscale_(optimizer)\n    limit(model)",
        ),
        (
            "loss.backward()\noptimizer.apply(grads, weights)\n",
            "optimizer.apply(grads, weights)",
            "optimizer.scale_loss(loss).backward()",
        ),
        (
            "import tensorflow as tf\ng = tape.gradient(loss, w)\ng = tf.clip_by_norm(g, 2)\n"
            "opt.apply(g, w)\n",
            "opt.apply(g, w)",
            "output_gradients=opt.scale_loss(tf.ones_like(loss)))\n"
            "g = tf.clip_by_norm(g, opt.scale_loss(2))",
        ),
    ],
)
def test_a_step_that_ignores_the_loss_scale(program, source, at, wanted):
    made = program(source)
    assert wanted in made.after([next(gradients.loss_scale(made.statement(at), "seen"))])


@pytest.mark.parametrize(
    ("library", "wanted"),
    [("torch", "(a + b).float() * c"), ("tensorflow", "tf.cast(a + b, tf.float32) * c")],
)
def test_a_cast_uses_the_parentheses_that_are_there(program, library, wanted):
    made = program("import tensorflow as tf\ny = (a + b) * c\n")
    regions = Regions(made.code, made.seen({"(a + b) * c": ["."]}, library))
    fix = next(regions.around(made.statement("a + b"), "why", "seen"))
    assert made.after([fix]).endswith(f"y = {wanted}\n")
    numbered = made.code.numbered(fix.change, ["a.py"])["a.py"]
    product = ast.parse(numbered).body[-1].value
    assert ast.unparse(product.left.func).endswith(".left")
    assert "float" in ast.unparse(product.left.args[0])


@pytest.mark.parametrize(
    ("index", "wanted"), [(3, "plot([item.float() for item in data])\n"), (-1, None)]
)
def test_items_of_unknown_source_are_cast_in_a_list_and_a_dict_is_not_cast(program, index, wanted):
    made = program("plot(data)\n")
    retry = Retry(0, "cast", "float32", (Operand(0, index, HALF, "torch"),), "TypeError", "")
    assert made.after(Clashes(made.code, Run("retrying", retries=(retry,))).fixes((), {})) == wanted


def test_a_sum_that_clashes_is_cast_before_it_is_taken(program):
    made = program("import tensorflow as tf\ny = 2 * tf.reduce_sum(tf.square(x[1:])) / count\n")
    square = "tf.square(x[1:])"
    total = f"tf.reduce_sum({square})"
    seen = made.seen({square: [0], total: [0], f"2 * {total}": [0]}, "tensorflow")
    operand = Operand(".", None, HALF, "tensorflow")
    retry = Retry(made.number(f"2 * {total} / count"), "cast", "float32", (operand,), "", "")
    fixes = Clashes(made.code, Run("retrying", retries=(retry,), operations=seen)).fixes((), {})
    assert "2 * tf.reduce_sum(tf.square(tf.cast(x[1:], tf.float32))) / c" in made.after(fixes)


@pytest.mark.parametrize(
    ("kind", "built", "wanted"),
    [
        ("Gain", "Gain(2)", ["by, **kwargs)", "__init__(**kwargs)", 'Gain(2, dtype="float32")']),
        (
            "TimeDistributed",
            "layers.TimeDistributed(layers.Dense(2))",
            ['TimeDistributed(layers.Dense(2, dtype="float32"), dtype="float32")'],
        ),
        ("Concatenate", "layers.concatenate(x)", ['concatenate(x, dtype="float32")']),
        ("Dense", "library.Dense(2)", ['library.Dense(2, dtype="float32")']),
    ],
)
def test_a_keras_layer_is_pinned_as_the_rules_pin_it(program, kind, built, wanted):
    made = program(f"""
        from keras import layers

        class Gain(layers.Layer):
            def __init__(self, by):
                super().__init__()

        layer = {built}
    """)
    layer = Layer("layer", kind, Site(Place("a.py", 7), "a.py", (7, 0, 7, 1), 7), is_keras=True)
    text = made.after([next(Layers(made.code, {}, Run("mixed"), {}).pins(layer, "why", "seen"))])
    assert [part for part in wanted if part not in text] == []


def test_a_helper_that_also_runs_wholly_in_half_follows_the_other_operand(program):
    made = program("import tensorflow as tf\ny = rate * (tf.square(data) - data)\n")
    product, difference = "rate * (tf.square(data) - data)", "tf.square(data) - data"
    seen = made.seen({product: [".", 0], difference: [".", 0]}, "tensorflow")
    for each in seen.values():
        each.operands.append(Operand(0, None, "float32", "tensorflow"))
        each.result_dtypes.add("float32")
    operand = Operand(".", None, HALF, "tensorflow")
    retry = Retry(made.number(product), "cast", "float32", (operand,), "", "")
    fixes = Clashes(made.code, Run("retrying", retries=(retry,), operations=seen)).fixes((), {})
    assert "tf.cast(rate, data.dtype) * (" in made.after(fixes)


def test_a_slice_has_the_source_of_its_array(program, monkeypatch):
    class Array:
        def __getitem__(self, index):
            return Array()

    monkeypatch.setattr(builtins, NAME, None, raising=False)
    retrier, names = Retrier(None, ()), {"x": Array()}
    retrier.install()
    retrier.producers.put(names["x"], (7,))
    exec(program("part = x[:, 1:]\nrest = [1, 2][1:]\n").numbered, names)
    assert (retrier.producers[id(names["part"])], names["rest"]) == ((7,), [2])


@pytest.mark.parametrize(
    ("kind", "line", "wanted"),
    [
        ("Net", 6, "super().__init__(autocast=False)"),
        ("Sequential", None, "\nnet.autocast = False"),
    ],
)
def test_a_model_hands_its_inputs_uncast_to_a_first_layer_in_float32(program, kind, line, wanted):
    made = program("""
        import keras

        class Net(keras.Model):
            def __init__(self):
                super().__init__()
            def call(self, x):
                return x

        net = build()
    """)
    built, body = (n and Site(Place("a.py", n), "a.py", (n, 0, n, 1), n) for n in (9, line))
    first = Layer("net/scale", "Normalization", outputs=("float32",), is_keras=True)
    model = Layer("net", kind, built, body, inputs=("float32",), is_keras=True)
    run = Run("mixed", layers=(first, model))
    for layer in run.layers:
        (fix,) = Layers(made.code, {}, run, {}).pins(layer, "why", "seen")
        assert wanted in made.after([fix])


@pytest.mark.parametrize(
    ("body", "wanted"),
    [(4, "return tf.cast(self.head(x), tf.float32)"), (None, 'Dense(3, dtype="float32")')],
)
def test_a_half_result_that_a_library_fails_on_is_widened(program, body, wanted):
    made = program("""
        import tensorflow as tf

        class Net(tf.keras.Model):
            def call(self, x):
                return self.head(x)

        head = tf.keras.layers.Dense(3)
    """)
    built, body = (n and Site(Place("a.py", n), "a.py", (n, 0, n, 1), n) for n in (7, body))
    head = Layer("net/head", "Dense", built, outputs=(HALF,), is_keras=True)
    model = Layer(
        "net", "Net" if body else "Functional", None, body, outputs=(HALF,), is_keras=True
    )
    seen = made.seen({"self.head(x)": [0]}, "tensorflow")
    layers = Layers(made.code, seen, Run("mixed", layers=(head, model)), {})
    assert wanted in made.after([next(layers.results(model, "mixed failed"))])


def test_a_torch_layer_is_reached_through_the_function_that_builds_its_model(program):
    made = program("""
        import torch

        def build(layers):
            return torch.nn.Sequential(*layers)

        model = build(parts)
    """)
    first = Layer("Sequential.0", "Linear")
    model = Layer("Sequential", "Sequential", Site(Place("a.py", 4), "a.py", (4, 0, 4, 1), 4))
    (fix,) = Layers(made.code, {}, Run("mixed", layers=(first, model)), {}).pins(first, "", "")
    assert made.after([fix]).endswith(
        "for layer in model.modules():\n"
        '    if layer.__class__.__name__ == "Linear":\n'
        "        keep_in_float32(layer)\n"
    )


@pytest.mark.parametrize(
    ("library", "wanted"),
    [("torch", ["1 - x.to(torch.promote_types(x.dtype, torch.float32))"]), ("tensorflow", [])],
)
def test_a_region_does_not_narrow_the_float64_of_another_caller(program, library, wanted):
    made = program("import torch\ny = 1 - x\n")
    seen = made.seen({"1 - x": [0]}, library)
    seen[0].operands.append(Operand(0, None, "float64", library))
    fixes = set(Regions(made.code, seen).around(made.statement("1 - x"), "why", "seen"))
    assert [made.after([each]).partition("\ny = ")[2].strip() for each in fixes] == wanted
