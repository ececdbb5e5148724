"""Which layers of the repository to pin to float32, and which pins must be made together."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from ampfix.analysis.frameworks.keras import models, pinning
from ampfix.analysis.frameworks.keras.policy import has_fixed_precision
from ampfix.analysis.project import Project, cite, is_in_test
from ampfix.analysis.queries import AnswerIndex
from ampfix.analysis.syntax.control_flow import loops_round
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    Loop,
    brief,
    class_of,
    contains,
    enclosing,
    function_of,
    module_of,
)
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.tensors.keras.graph import Model, ProducerLayer
from ampfix.analysis.values import calls
from ampfix.analysis.values.flow import Use
from ampfix.analysis.values.references import unreadable_user
from ampfix.codemods.keras.pin_output.heads import (
    gives_features,
    is_feature_extractor,
    leads_to_head,
    real_outputs,
)
from ampfix.codemods.keras.pin_output.result_casts import results_to_cast, tied_weight


@dataclass(eq=False, slots=True)
class Pin:
    producer: ProducerLayer
    model: Model
    constructor: ast.Call
    needed: bool = True
    """False for an earlier layer, whose pin only makes the output more precise."""
    obstacle: str = ""
    """Why the layer cannot be pinned; empty if it can."""
    report_obstacle: bool = False
    """Whether an obstacle is reported: the layer gives a prediction of a model in real use."""
    clashes: list[ast.AST] = field(default_factory=list)
    """The operations that would combine its result with a half tensor."""
    casts: list[ast.expr] = field(default_factory=list)
    """What to cast instead, where the layer has to stay half."""
    doubt: str = ""
    """Why the fix is unsafe: something unknown that could make the pin wrong."""
    group: list["Pin"] = field(default_factory=list)
    """The pins, this one among them, that are made together or not at all."""


@dataclass(slots=True)
class PinPlan:
    pins: AnswerIndex[str, Pin]
    """By the file of the constructor."""
    errors: dict[str, Exception]
    """By the file whose models could not be analysed."""


def plan_pins(project: Project) -> PinPlan:
    """Collect the output layers, refuse those that are shared, then those whose result would clash.
    Call it through `project.once`."""
    planner, plan = _Planner(), PinPlan(AnswerIndex(), {})

    def step(at: ast.AST, work: Callable[[], None]) -> None:
        def touched() -> Iterator[tuple[str, Pin]]:
            planner.touched.clear()
            work()
            return ((module_of(pin.constructor).path, pin) for pin in planner.touched)

        plan.pins.search(at, touched)

    for module in project.modules(models.model_files(project)):
        try:
            step(module.tree, partial(planner.add_models, module))
        except Exception as error:  # The rule raises it again, for that file alone.
            plan.errors[module.path] = error
    for pin in planner.pins.values():
        step(pin.constructor, partial(planner.check_sharing, pin))
    planner.unchecked = [pin for pin in planner.pins.values() if not pin.obstacle]
    for pin in planner.unchecked:
        step(pin.constructor, partial(planner.check_arithmetic, pin))
    planner.propagate_obstacles()
    return plan


class _Planner:
    def __init__(self) -> None:
        self.models: set[Model] = set()
        self.pins: dict[ast.Call, Pin] = {}
        self.producers: dict[ast.Call, list[ProducerLayer]] = defaultdict(list)
        self.model_of: dict[ProducerLayer, Model] = {}
        self.results: dict[ast.Call, list[Use]] = defaultdict(list)
        """For each constructor, the calls of the models that it ends."""
        self.upstream: dict[Pin, list[Pin]] = defaultdict(list)
        """For a layer that only passes values on, the pins of the layers that compute them."""
        self.outputs: set[ast.AST] = set()
        """The calls on the way to some output: of builders, and of layers."""
        self.nested_outputs: dict[ast.Call, tuple[ProducerLayer, Model]] = {}
        """The last layers of nested models, which may be pinned if a loss needs them to be."""
        self.touched: list[Pin] = []
        """The pins that the current step affects."""
        self.unchecked: list[Pin] = []
        self.combinations: list[tuple[Pin, ast.AST, ProducerLayer]] = []
        """Each raw operation that combines a pinned result with another layer's."""

    def add_models(self, module: Module) -> None:
        for model in models.models_in(module):
            if model not in self.models:
                self.models.add(model)
                self._add_model(model)

    def _add_model(self, model: Model) -> None:
        if has_fixed_precision(model):
            return
        usages = models.model_uses(model)
        final = [usage for usage in usages if usage.is_final]
        if len(final) < len(usages):
            # An inner block is often also built on its own, only to print its summary.
            self.outputs.update(usage.site for usage in final)
            final = [u for u in final if u.trained or u.predicts or u.applications]
        self.outputs.update(usage.site for usage in final)
        found = real_outputs(model, any(usage.trained for usage in final))
        if not final:
            self.nested_outputs |= {p.constructor: (p, model) for p in found if p.constructor}
            return
        if is_feature_extractor(final):
            found = [producer for producer in found if not gives_features(producer)]
        combined: list[Pin] = []
        is_only_built = len(final) < len(usages) and not any(u.trained or u.predicts for u in final)
        for producer in found:
            pin = self._add(producer, model, [use for u in final for use in u.applications])
            combined += [pin] if pin and producer.is_combined else []
            if pin and not producer.is_extra_output and not is_only_built:
                pin.report_obstacle = True
        if any(producer.is_combined and not producer.layer for producer in found):
            _refuse(combined, f"its result is added to a half input: {pinning.ADD_OUTPUT}")

    def _add(
        self, producer: ProducerLayer, model: Model, results: list[Use], needed: bool = True
    ) -> Pin | None:
        self.outputs.update([producer.site, *(site for _, site in producer.nested_in)])
        self.outputs.update(call for _, call in pinning.builders(producer))
        constructor = producer.constructor
        if constructor is None or graph.is_pinned(producer) or is_in_test(constructor):
            return None
        self.producers[constructor].append(producer)
        self.model_of[producer] = model
        self.results[constructor] += results
        if constructor in self.pins:
            self.pins[constructor].needed |= needed
            self.touched.append(self.pins[constructor])
            return self.pins[constructor]
        pin = self.pins[constructor] = Pin(
            producer, model, constructor, needed, pinning.obstacle(producer)
        )
        pin.group.append(pin)
        self.touched.append(pin)
        if pinning.options_may_hold_dtype(producer):
            pin.doubt = "Its `**` options may already hold a dtype."
        elif block := models.may_be_block(model):
            pin.doubt = f"Nothing is seen to use the model; it may be the block at {cite(block)}."
        elif unreadable := unreadable_user(model):
            pin.doubt = f"{unreadable}, which cannot be read, may use the model as an inner block."
        for wrapped in () if pin.obstacle else pinning.wrapped_layers(producer):
            if other := self._add(wrapped, model, [], needed):
                _join(pin, other)
        if pinning.passes_values(producer):
            sources = pinning.passed_on_from(producer)
            earlier = [p for p in sources if not p.is_combined and leads_to_head(p)]
            added = (self._add(other, model, [], needed=False) for other in earlier)
            self.upstream[pin] += filter(None, added)
        return pin

    def check_sharing(self, pin: Pin) -> None:
        self.touched.append(pin)
        producers = self.producers[pin.constructor]
        if reason := next(filter(None, (self._why_shared(pin, p) for p in producers)), ""):
            obstacle = f"{reason}: give the output a layer of its own, or {pinning.ADD_OUTPUT}"
        elif reason := next(filter(None, (self._why_tied(pin, p) for p in producers)), ""):
            obstacle = f"{reason}: cast the model's result to float32"
        else:
            return
        casts = [results_to_cast(self.model_of[producer], producer) for producer in producers]
        is_inner = any(
            self._why_inner_block(pin, p) or (p.is_combined and self._why_shared(pin, p))
            for p in producers
        )
        if pin.needed and all(casts) and not is_inner:
            pin.casts = list(dict.fromkeys(node for nodes in casts for node in nodes))
            pin.obstacle = ""
        else:
            _refuse([pin], obstacle)

    def _why_tied(self, pin: Pin, producer: ProducerLayer) -> str:
        """Why the model's own `call` needs the layer to stay half."""
        for use in models.applications(pin.constructor):
            function = function_of(use.node)
            is_local = function is function_of(producer.site) or class_of(function) is pin.model
            if is_local and use.node not in self.outputs and models.runs_in_layer(use.node):
                return f"the same layer also serves as a hidden one ({cite(use.node)})"
        if class_of(function_of(producer.site)) is pin.model and _repeats(producer.site):
            return f"the loop at {cite(producer.site)} applies the same layer as a hidden one"
        at = tied_weight(producer)
        return f"its result meets a half weight ({cite(at)})" if at else ""

    def _why_inner_block(self, pin: Pin, producer: ProducerLayer) -> str:
        for model, _ in ((pin.model, None), *producer.nested_in):
            for usage in models.model_uses(model):
                if usage.site not in self.outputs and model not in self.outputs:
                    return f"the same code also builds an inner block ({cite(usage.site)})"
        return ""

    def _why_shared(self, pin: Pin, producer: ProducerLayer) -> str:
        """Why the constructor call also builds layers that are no outputs."""
        if reason := self._why_inner_block(pin, producer):
            return reason
        for function, call in pinning.builders(producer):
            for frame in calls.callers(function):
                if frame.call and frame.call not in self.outputs and not is_in_test(frame.call):
                    return f"`{brief(call)}` also builds hidden layers ({cite(frame.call)})"
        sites = [producer.site, *(call for _, call in pinning.builders(producer))]
        is_repeated = producer.stack and producer.stack[1].repeated
        if is_repeated or any(self._is_looped(site, pin) for site in sites):
            return "the loop builds hidden layers with the same call"
        if producer.is_combined and any(models.layers_fed(models.applications(pin.constructor))):
            return "it is a hidden layer that a skip connection carries to the output"
        return ""

    def _is_looped(self, site: ast.AST, pin: Pin) -> bool:
        """Whether one constructor call builds a chain of layers that ends in the output."""
        if not loops_round(site) or not graph.is_chained(site):
            return False
        constructors = [pin.constructor, *(call for _, call in pinning.builders(pin.producer))]
        repeats = (above for constructor in constructors for above in enclosing(constructor))
        return any(
            isinstance(above, Loop | ast.ListComp) and not contains(above, pin.model)
            for above in repeats
        )

    def check_arithmetic(self, pin: Pin) -> None:
        """A raw operation cannot take a pinned result and a half one: pin both, or neither."""
        self.touched.append(pin)
        own = [] if pin.casts else models.applications(pin.constructor)
        starts = [*own, *self.results[pin.constructor]]
        for at, other in pinning.layers_combined_with(starts, pin.constructor):
            constructor = other.constructor
            is_new = constructor not in self.pins
            if constructor in self.nested_outputs and is_new and not models.runs_in_layer(at):
                producer, model = self.nested_outputs[constructor]
                usages = models.model_uses(model)
                self.outputs.update(usage.site for usage in usages)
                results = [use for usage in usages for use in usage.applications]
                if added := self._add(producer, model, results):
                    reason = self._why_shared(added, producer) or self._why_tied(added, producer)
                    _refuse([added], reason)
                    self.unchecked.append(added)
            if constructor is not pin.constructor and not graph.is_pinned(other):
                self.combinations.append((pin, at, other))

    def propagate_obstacles(self) -> None:
        while True:
            refused = sum(bool(pin.obstacle) for pin in self.pins.values())
            for pin, at, other in self.combinations:
                other_pin = self.pins.get(other.constructor) if other.constructor else None
                stays_half = other_pin and other_pin.casts and models.runs_in_layer(at)
                if other_pin is None or other_pin.obstacle or stays_half:
                    pin.clashes += [] if at in pin.clashes else [at]
                    reason = f"its result meets a half tensor at {cite(at)}, which would then raise"
                    _refuse([pin], f"{reason}: cast that tensor to float32, then pin")
            wanted = {
                p for pin, earlier in self.upstream.items() if not pin.obstacle for p in earlier
            }
            _refuse([p for p in self.pins.values() if not p.needed and p not in wanted], "unused")
            if refused == sum(bool(pin.obstacle) for pin in self.pins.values()):
                break
        for pin, _, other in self.combinations:
            if not pin.obstacle and other.constructor:
                _join(pin, self.pins[other.constructor])
        for pin, earlier in self.upstream.items():
            for earlier_pin in earlier:
                if not pin.obstacle and not earlier_pin.obstacle:
                    _join(pin, earlier_pin)


def _repeats(site: ast.AST) -> bool:
    """Whether a loop applies one attribute's layer again and again."""
    is_one = isinstance(site, ast.Call) and isinstance(site.func, ast.Attribute)
    return is_one and bool(loops_round(site)) and graph.is_chained(site)


def _refuse(pins: Iterable[Pin], reason: str) -> None:
    for pin in pins:
        for member in pin.group:
            member.obstacle = member.obstacle or reason


def _join(first: Pin, second: Pin) -> None:
    if first.group is not second.group:
        first.group += second.group
        for member in first.group:
            member.group = first.group
    _refuse([first], first.obstacle or second.obstacle)
