"""A torch module made of random steps, and a program that gives it NumPy data under autocast."""

import math

from op_calls import call_text, callee_text, first_operand, is_method_only, sample_shape

from fuzzing.drafts import Body, Draft, indented, is_repeatable, is_step, makes_data, records

IMPORTS = "import numpy as np\nimport torch\nfrom torch import nn"
STEPS = [op for op in records("torch.") if is_step(op) and "cast" not in op.traits]
DATA = [op for op in records("torch.") if makes_data(op) and is_repeatable(op)]
ARRAYS = [op for op in records("numpy.") if makes_data(op) and is_repeatable(op)]
ARRAY_STEPS = [
    op
    for op in records("numpy.")
    if is_step(op)
    and op.result_dtype("float64") != "bool"
    and op.rank in ("same", "broadcast")
    and {sample_shape(parameter) for parameter in op.having("x")} == {(4, 4)}
]


def array(draft):
    """An expression for a NumPy array."""
    text = draft.choose(
        "np.random.rand(4, 4)",
        "np.linspace(0.1, 0.9, 16).reshape(4, 4)",
        "np.arange(16).reshape(4, 4)",
        "np.random.rand(4, 4).astype(np.float32)",
        "np.array([[0.1, 0.2, 0.3, 0.4]] * 4)",
        None,
    )
    if text is None:
        op = draft.record(ARRAYS)
        text = call_text(op, given={parameter.name: "(4, 4)" for parameter in op.having("shape")})
    if draft.chance(0.4):
        op = draft.record(ARRAY_STEPS)
        text = call_text(op, given={parameter.name: text for parameter in op.having("x")})
    return draft.choose(text, text, text, f"({text} / 2)", f"({text}).astype('float32')")


def converted(draft, text):
    entry = draft.choose("from_numpy", "from_numpy", "tensor", "as_tensor")
    return f"torch.{entry}({text})"


class TorchBody(Body):
    def __init__(self, draft, *values, module=None):
        super().__init__(draft, *values, module=module)
        self.setup = []

    def attribute(self, value):
        name = f"self.{self.draft.name('part')}"
        self.setup.append(f"{name} = {value}")
        return name

    def data(self):
        draft = self.draft
        match draft.choose("record", "record", "numpy", "weight", "buffer", "positions", "like"):
            case "record":
                return call_text(draft.record(DATA))
            case "numpy":
                return converted(draft, array(draft)) + draft.choose("", ".float()")
            case "weight":
                return self.attribute("nn.Parameter(torch.rand(4, 4))")
            case "buffer":
                name = draft.name("table")
                value = draft.choose("torch.rand(4, 4)", converted(draft, array(draft)))
                self.setup.append(f"self.register_buffer({name!r}, {value})")
                return f"self.{name}"
            case "positions":
                return "torch.arange(300.0, 316.0).reshape(4, 4)"
        return f"torch.ones_like({self.last})"

    def indices(self, shape):
        return f"torch.ones({shape}, dtype=torch.long)"

    def shaped(self, text, shape):
        if shape[-2:] == (4, 4):
            return text if len(shape) == 2 else f"{text}.expand{shape}"
        if (size := math.prod(shape)) > 16:
            return f"{text}.repeat({size}, 1).flatten()[:{size}].reshape({shape})"
        return f"{text}[0]" if shape == (4,) else f"{text}.flatten()[:{size}].reshape({shape})"

    def as_float(self, text):
        return text + self.draft.choose(".float()", f".to({self.last}.dtype)")

    def mean(self, text):
        return f"{text}.mean()"

    def operation(self):
        op = self.draft.record(STEPS)
        if op.constructor is not None:
            self.apply(op, callee=self.attribute(callee_text(op)))
            return
        if op.short_name.endswith("_"):
            self.assign(f"{self.last}.clone()")
        is_first = first_operand(op).position == 0
        method = "method" in op.traits and is_first and self.draft.chance(0.5)
        self.apply(op, method=method or is_method_only(op))

    def idiom(self):
        """A step that is not a single call."""
        draft, x = self.draft, self.last
        kinds = ("mask", "store", "layer", "widen", "guard", "lookup", "shared", "angles")
        match draft.choose(*kinds):
            case "mask":
                masked = draft.choose(
                    f"{x}.masked_fill(torch.eye(4) > 0, -1e9)",
                    f"torch.where(torch.eye(4) > 0, -1e9, {x})",
                    f"({x} + torch.full_like({x}, -1e9).triu(1))",
                )
                self.assign(f"{masked}.softmax(-1)")
            case "shared":
                memory = self.store(array(draft))
                view = self.store(f"torch.from_numpy({memory})")
                self.lines.append(f"{memory}[0] = 2")
                self.assign(f"{x} * {view}{draft.choose('', f'.to({x}.dtype)')}")
            case "angles":
                rates = self.attribute("nn.Buffer(torch.rand(1, 4))")
                angles = self.store(f"torch.arange(300.0, 304.0)[:, None] @ {rates}")
                self.assign(f"{x} * {angles}.cos()")
            case "store":
                out = self.store(draft.choose("torch.zeros(4, 4)", f"{self.operand()}.clone()"))
                rows = draft.choose("torch.tensor([0, 2])", f"{x}[:, 0] > 0.5", "1:3")
                self.lines.append(f"{out}[{rows}] {draft.choose('=', '=', '+=')} {x}[{rows}]")
                self.values.append(out)
            case "layer":
                self.assign(f"{self.attribute('nn.Linear(4, 4)')}({x})")
            case "widen":
                wide = draft.choose("float", "double")
                self.assign(f"{x}.{wide}().cumsum(0){draft.choose('', f'.to({x}.dtype)')}")
            case "guard":
                self.assign(f"{x} / ({x}.abs().sum(-1, keepdim=True) + 1e-8)")
            case "lookup":
                ids = self.store(converted(draft, "np.random.randint(2**40, size=4)"))
                self.assign(f"{x}[{ids} % 4]")


def _module(draft):
    body = TorchBody(draft, "x")
    body.assign(f"{body.attribute('nn.Linear(4, 4)')}(x).sigmoid()")
    for _ in range(draft.choose(1, 1, 2, 3)):
        draft.choose(body.operation, body.operation, body.arithmetic, body.idiom)()
    result = f"{body.attribute('nn.Linear(4, 4)')}({body.last})" if draft.chance(0.5) else body.last
    draft.define(
        "class Net(nn.Module):\n"
        f"    def __init__(self):\n{indented(['super().__init__()', *body.setup], 2)}\n\n"
        f"    def forward(self, x):\n{indented([*body.lines, f'return {result}'], 2)}"
    )


def _inputs(draft, body):
    """The name of a batch for the model."""
    if draft.kind == "library":
        return body.store("torch.rand(4, 4).to(next(model.parameters()).dtype)")
    match draft.choose("torch", "torch", "numpy", "numpy", "dataset"):
        case "torch":
            return body.store("torch.rand(4, 4)" + ".double()" * (draft.kind == "float64"))
        case "numpy":
            return body.store(converted(draft, body.store(array(draft))))
    draft.define(
        f"""
        class Rows(torch.utils.data.Dataset):
            def __init__(self):
                self.rows = {array(draft)}

            def __len__(self):
                return 4

            def __getitem__(self, index):
                return self.rows[index], index
        """
    )
    body.lines.append("batch1, _ = next(iter(torch.utils.data.DataLoader(Rows(), batch_size=4)))")
    return "batch1"


def generate(seed):
    draft = Draft(seed, IMPORTS)
    _module(draft)
    body = TorchBody(draft, "model", module="main")
    body.lines += {
        "application": ["model = Net()"],
        "float64": draft.choose(
            ["model = Net().double()"], ["torch.set_default_dtype(torch.float64)", "model = Net()"]
        ),
        "library": ["model = Net().double() if precision == 'float64' else Net()"],
    }[draft.kind]
    forward = [f"output = model({_inputs(draft, body)})"]
    if draft.kind != "library" and draft.chance(0.3):
        loss, target = draft.choose(
            ("mse_loss(output, {})", "np.random.rand(4, 4)"),
            ("cross_entropy(output, {})", "np.random.randint(4, size=4)"),
            ("binary_cross_entropy(torch.sigmoid(output), {})", "np.ones((4, 4))"),
        )
        forward.append(
            f"output = nn.functional.{loss.format(body.store(converted(draft, target)))}"
        )
    if draft.kind != "float64":
        region = f"torch.autocast('cpu', dtype=torch.{draft.half}, enabled=precision == 'mixed')"
        forward = [f"with {region}:", indented(forward)]
    export = ".detach().numpy()" if draft.kind != "library" and draft.chance(0.3) else ""
    return draft.finish([*body.lines, *forward, f"return output{export}"])
