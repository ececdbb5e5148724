"""Libraries that run the training step themselves, and have their own option for precision."""

import ast
import re
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks.torch import steps
from ampfix.analysis.frameworks.versions import requirements
from ampfix.analysis.library.autocast import LIGHTNING, LIGHTNING_STEPS
from ampfix.analysis.library.names import words
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.control_flow import branches_to
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    argument,
    enclosing,
    last_name,
    literal,
    module_of,
    parent,
    text,
)
from ampfix.analysis.tensors.torch.operations import library_name
from ampfix.analysis.values.abstract import Class, Made, whole_of
from ampfix.analysis.values.calls import library_calls, method_calls, receiver, statement_call
from ampfix.analysis.values.classes import library_bases
from ampfix.analysis.values.origins import api, origin
from ampfix.codemods.enable_amp import configs, obstacles, preamble
from ampfix.codemods.enable_amp.outcomes import (
    Outcome,
    already_on,
    needs_flag,
    not_training,
    refused,
)
from ampfix.codemods.enable_amp.trainer_options import Option, OwnSwitch, sections_for
from ampfix.codemods.enable_amp.widening import Boundary
from ampfix.errors import EditError
from ampfix.rule import Fix
from ampfix.sources.source import Edit

NAMES = words("""
    Trainer Seq2SeqTrainer Fabric LightningCLI Accelerator HfArgumentParser TrlParser instantiate
    TrainingArguments Seq2SeqTrainingArguments SFTConfig DPOConfig GRPOConfig RewardConfig deepspeed
""")
_KINDS = {
    "lightning": r"(pytorch_)?lightning(\.\w+)*\.(Trainer(\.from_argparse_args)?|LightningCLI)",
    "fabric": r"lightning(_fabric)?(\.\w+)*\.Fabric",
    "accelerate": r"accelerate(\.\w+)*\.Accelerator",
    "transformers": r"(transformers|trl)(\.\w+)*\."
    r"(\w*TrainingArguments|(SFT|DPO|GRPO|Reward)Config|(HfArgument|Trl)Parser|(Seq2Seq)?Trainer)",
    "deepspeed": r"deepspeed\.initialize",
}
_DRIVER = re.compile(r"(?i)accelerat|fabric|engine|deepspeed")
_HAS_GPU = "{torch}.cuda.is_available()"


def _kind(name: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, name)), "")


def is_driven(backward: ast.Call) -> bool:
    """Whether Accelerate, Fabric or DeepSpeed takes a backward pass."""
    owner = receiver(backward)
    if not (owner and backward.args) or api(backward):
        return False
    makers = (getattr(whole_of(value), "api", "") for value in origin(owner))
    return any(map(_DRIVER.search, (text(owner), *makers)))


def _program(module: Module, *names: str) -> list[Module]:
    """The files that run with this one and hold one of `names`."""
    project, together = module.project, module.project.imports.together(module.path)
    paths = (path for path in project.holding(names) if path in together)
    return list(project.modules(path for path in paths if not project.is_test(path)))


def _driven(module: Module) -> list[steps.Training]:
    found = (t for other in _program(module, "backward") for t in steps.trainings(other))
    return [training for training in found if is_driven(training.backwards[0])]


def _trains(module: Module, kind: str) -> bool:
    if kind in ("accelerate", "fabric", "deepspeed"):
        calls = (
            c for other in _program(module, "backward") for c in method_calls(other, "backward")
        )
        return any(map(is_driven, calls))
    others = method_calls(module, "test", "validate", "evaluate", "predict")
    return bool(method_calls(module, "fit" if kind == "lightning" else "train")) or not others


def _option(call: ast.Call, kind: str, precision: str) -> Option:
    module, is_bf16 = module_of(call), precision == "bfloat16"
    stated = requirements(
        module.project, "transformers" if kind == "transformers" else "lightning", module.path
    )
    first = {"transformers": (4, 13), "lightning": (1, 5)}.get(kind)
    if is_bf16 and first and stated and all(r.is_older_than(first) for r in stated):
        raise EditError(
            f"bfloat16 needs {kind} {first[0]}.{first[1]}, and an older one is required. "
            "Upgrade, or override that with --target"
        )
    word = "bf16" if is_bf16 else "fp16"
    if kind == "accelerate":
        return Option("mixed_precision", (word,))
    if kind == "transformers":
        on_cpu = literal(argument(call, None, "use_cpu")) is True
        has_bf16 = "True" if on_cpu else f"{_HAS_GPU} and {{torch}}.cuda.is_bf16_supported()"
        return Option(word, (True,), has_bf16 if is_bf16 else _HAS_GPU)
    values: tuple[str | int, ...] = ("bf16-mixed", "bf16") if is_bf16 else ("16-mixed", 16, "16")
    # Lightning 2 still takes the old values, with a warning; Lightning 1 takes no others.
    is_old = any(requirement.allows_older_than((2,)) for requirement in stated)
    return Option("precision", (*values[1:], values[0]) if is_old else values)


def _lightning(call: ast.Call, option: Option) -> list[Edit]:
    name = last_name(call.func)
    if "Precision" in text(argument(call, None, "plugins") or call.func):
        raise EditError("a plug-in sets the trainer's precision; change that")
    if name == "from_argparse_args" and not argument(call, None, "precision"):
        raise OwnSwitch(f"pass --precision {option.values[0]}")
    if not api(call).endswith("LightningCLI"):
        return option.in_call(call)
    found = [s for s in configs.sections(module_of(call), "trainer") if s.name == "trainer"]
    if found := [s for s in found if s.get("precision") not in (None, "null")] or found:
        return option.in_sections(call, found)
    defaults = argument(call, None, "trainer_defaults")
    if isinstance(defaults, ast.Dict):
        return option.in_dictionary(defaults)
    if defaults:
        raise OwnSwitch(f"pass --trainer.precision {option.values[0]}")
    entry = f"{{{edits.quoted(call, 'precision')}: {option.written(call)[0]}}}"
    return edits.set_keyword(call, "trainer_defaults", entry)


def _accelerate(call: ast.Call, option: Option) -> list[Edit]:
    """An argument would override the file that `accelerate launch` reads."""
    launched = configs.sections(module_of(call), "distributed_type")
    found = [section for section in launched if section.get("distributed_type")]
    if found and not argument(call, None, option.keyword):
        if found[1:]:
            raise OwnSwitch(f"pass --mixed_precision {option.values[0]} to `accelerate launch`")
        return option.in_sections(call, found)
    return option.in_call(call)


def _hugging_face(call: ast.Call, option: Option) -> list[Edit]:
    module, flag = module_of(call), f"--{option.keyword}"
    other = option.rival
    if _is_hugging_face_trainer(api(call)):
        raise OwnSwitch(f"give the trainer `TrainingArguments({option.keyword}=True)`")
    if not api(call).endswith("Parser"):
        changes, rival = option.in_call(call), argument(call, None, other)
        if changes and rival:
            option.require_no_rival(literal(rival), cite(rival))
        return changes
    if any(argument(c, None, option.keyword) for c in method_calls(module, "set_defaults")):
        return []
    if not method_calls(module, "parse_args_into_dataclasses", "parse_args_and_config"):
        if found := [s for s in configs.sections(module, "output_dir") if s.get("output_dir")]:
            return option.in_sections(call, found)
        raise OwnSwitch(f"set `{option.keyword}` to true in its config")
    scripts = module.project.workspace.support.values()
    statement = parent(call)
    if not isinstance(statement, ast.Assign) or any(
        f"--{other}".encode() in s.code for s in scripts
    ):
        raise OwnSwitch(f"pass {flag}, and not --{other}")
    value, needs = option.written(call)
    line = f"{text(statement.targets[0])}.set_defaults({option.keyword}={value})"
    return [*needs, *edits.insert_after(statement, [line])]


def _lightning_steps(modules: list[Module], *names: str) -> list[ast.FunctionDef]:
    return [f for module in modules for f in module.all(ast.FunctionDef) if f.name in names]


def _widen_results(module: Module, modules: list[Module]) -> Iterator[Edit]:
    """Lightning's steps run under autocast, and `predict` hands their results on as they are."""
    for step in _lightning_steps(modules, *LIGHTNING_STEPS):
        yield from Boundary(list(step.body)).kept_edits(step.body, step.name == "predict_step")
    for call in (
        () if _lightning_steps(modules, "predict_step") else method_calls(module, "predict")
    ):
        makers = (getattr(value, "api", "") for value in origin(receiver(call)))
        is_trainer = any(LIGHTNING.fullmatch(n) or n.endswith(".instantiate") for n in makers)
        if is_trainer and not statement_call(call):
            yield from (
                *preamble.helper(call),
                *edits.wrap(call, f"{preamble.helper_name(call)}(", ")"),
            )


def _unscale_clips(module: Module, kind: str, modules: list[Module]) -> Iterator[Edit]:
    """In float16 the library scales the gradients, and only its own clips unscale them."""
    hooks = _lightning_steps(modules, "training_step", "on_after_backward")
    for read in (read for hook in hooks for read in steps.gradient_reads(hook) if api(read)):
        raise EditError(f"{cite(read)} would clip scaled gradients; use `gradient_clip_val`")
    for training in _driven(module) if kind in ("accelerate", "fabric") else ():
        driver = text(receiver(training.backwards[0]) or training.backwards[0])
        for read in (read for home in training.homes for read in steps.gradient_reads(home)):
            name = api(read).rpartition(".")[2]
            managers = (
                text(i.context_expr) for up in enclosing(read) for i in getattr(up, "items", ())
            )
            repeats = any(".accumulate(" in manager for manager in managers) and not any(
                "sync_gradients" in text(branch.test) for branch, _ in branches_to(read)
            )
            is_plain = kind == "accelerate" and name in ("clip_grad_norm_", "clip_grad_value_")
            if (
                repeats
                or not is_plain
                or steps.home_of(read) is not steps.home_of(training.backwards[0])
            ):
                raise EditError(
                    f"{cite(read)} would see scaled gradients; let `{driver}` clip them"
                )
            assert isinstance(read, ast.Call)
            yield from edits.replace(read.func, f"{driver}.{name}")


def _mends(call: ast.Call, kind: str, precision: str, project: Project) -> list[Edit]:
    """What else has to change. Raises `EditError` if the program would not learn."""
    module = module_of(call)
    obstacles.require_float32(call)
    for section in configs.sections(module, "LBFGS") if api(call).endswith(".instantiate") else ():
        if section.get("_target_") == "torch.optim.LBFGS":
            raise EditError(f"the optimizer ({section.path}) {obstacles.SEARCHES}")
    for other in _program(module, "LBFGS"):
        for search, _ in library_calls(other, "torch.optim.LBFGS"):
            raise EditError(f"the optimizer ({cite(search)}) {obstacles.SEARCHES}")
    hooks = [*LIGHTNING_STEPS, "on_after_backward"] if kind == "lightning" else []
    is_config = api(call).endswith(".instantiate")  # Hydra names the module in a config too.
    paths = (
        path for word in hooks for path in project.mentioning(word) if not project.is_test(path)
    )
    modules = list(project.modules(sorted({*paths}))) if is_config else _program(module, *hooks)
    # `bce-autocast` mends only a program whose precision stands in the trainer's own call.
    is_hidden = is_config or api(call).endswith("CLI") or None in (k.arg for k in call.keywords)
    for other in modules if is_hidden else ():
        for loss, _ in library_calls(other, *obstacles.BCE):
            raise EditError(f"its loss ({cite(loss)}) raises under autocast; give it the logits")
    found = list(_widen_results(module, modules)) if kind == "lightning" else []
    if precision == "float16":
        try:
            for at in (call, *(other.tree for other in modules)):
                obstacles.require_scalable(at)
            found += _unscale_clips(module, kind, modules)
        except EditError as error:
            raise EditError(f"{error}. bfloat16 needs no scaler") from None
    return found


def _outcome(call: ast.Call, kind: str, precision: str, built: list[configs.Section]) -> Outcome:
    module = module_of(call)
    trains = api(call).endswith("LightningCLI") or _trains(module, kind)
    if not (trains or module.project.settings.inference):
        return not_training(call)
    if kind == "deepspeed":
        word = "bf16" if precision == "bfloat16" else "fp16"
        return needs_flag(call, f"set `{word}.enabled` to true in its DeepSpeed config")
    setter = {"accelerate": _accelerate, "transformers": _hugging_face}.get(kind, _lightning)
    try:
        option = _option(call, kind, precision)
        try:
            if built and not argument(call, None, option.keyword):
                changes = option.in_sections(call, built)
            else:
                changes = setter(call, option)
        except OwnSwitch as cure:
            _mends(call, kind, precision, module.project.repository)
            return needs_flag(call, str(cure))
        if not changes:
            return already_on(call)
        changes += _mends(call, kind, precision, module.project.repository)
    except EditError as error:
        return refused(call, error)
    files = sorted(
        {edit.path for edit in changes if edit.path not in module.project.overlay.sources}
    )
    where = f" in {', '.join(files)}" * bool(files)
    message = f"The trainer computes in {precision}. `{option.keyword}`{where} is the switch."
    evidence = [(call, "this settles the precision of the training step")]
    return Outcome(
        call, "enabled", message, Fix.of(changes, changes_float32=True), evidence, trains
    )


def _is_settled_elsewhere(call: ast.Call, name: str) -> bool:
    """A Hugging Face Trainer takes its precision from its arguments; a parser may have none."""
    if name.endswith("Parser"):
        given = (
            v
            for node in ast.walk(call)
            if isinstance(node, ast.Name | ast.Attribute)
            for v in origin(node)
        )
        names = (
            n
            for v in given
            for n in (library_bases(v.node) if isinstance(v, Class) else [library_name(v)])
        )
        return not any(_kind(name) and not name.endswith("Parser") for name in names)
    if not _is_hugging_face_trainer(name):
        return False
    made = (whole_of(value) for value in origin(argument(call, 1, "args")))
    makers = (value.api for value in made if isinstance(value, Made))
    return any(_kind(maker) or maker.startswith((".parse_", "hydra.")) for maker in makers)


def outcomes(module: Module, precision: str) -> Iterator[Outcome]:
    wanted = {*(s for name in NAMES for s in module.project.spellings(name))}
    wanted |= {"from_argparse_args", "initialize"}
    for call in (call for call in module.all(ast.Call) if last_name(call.func) in wanted):
        name = api(call)
        if name == "hydra.utils.instantiate" and call.args:
            found = [s for s in sections_for(call.args[0]) if _kind(s.get("_target_") or "")]
            if found := [s for s in found if not _is_hugging_face_trainer(s.get("_target_") or "")]:
                yield _outcome(call, _kind(found[0].get("_target_") or ""), precision, found)
        elif _kind(name) and not _is_settled_elsewhere(call, name):
            yield _outcome(call, _kind(name), precision, [])


def _is_hugging_face_trainer(name: str) -> bool:
    return _kind(name) == "transformers" and name.endswith("Trainer")
