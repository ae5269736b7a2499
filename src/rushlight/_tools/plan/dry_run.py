"""Turns this interpreter into a dry run, and watches the program's modules, passes and steps."""

from __future__ import annotations

import collections
import inspect
from collections.abc import Callable
from typing import Any

from rushlight._core import gpus, pytree
from rushlight._core.interpreters import Kinds
from rushlight._core.state import ThreadState, state
from rushlight._core.tensor import Tensor
from rushlight._tools.plan import kernels, ranks, safetensors_files, training
from rushlight._tools.plan.locations import Layer, Line, Modules, user_line
from rushlight._tools.plan.memory import MemoryTracker
from rushlight._tools.plan.patching import patch
from rushlight._tools.plan.progress import Progress
from rushlight._tools.plan.tensors import PlanKind
from rushlight._tools.plan.weights import Weights
from rushlight.autograd import _engine as engine
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.optim import LBFGS, _hooks

# How often one line may get a placeholder between two steps, before its loop counts as endless.
_MAX_TESTS, _MAX_READS = 5000, 50_000


class DryRun:
    """Patches the library for good. `stop` is told of a failure, if any, and never returns."""

    def __init__(self, steps: int, is_real: bool, stop: Callable[[str | None], None]) -> None:
        self.tracker, self.progress, self._modules = MemoryTracker(), Progress(steps), Modules()
        self.kind = PlanKind(self.tracker, self._modules.running, self._on_read, is_real)
        self.weights = Weights(self.kind)
        self.placeholders: dict[Line, collections.Counter[str]] = {}
        self.notes: dict[str, None] = {}
        self._stop, self._has_model, self.has_batch = stop, False, False
        self._taped_layers: list[Layer] = []
        self._recent: collections.Counter[Line] = collections.Counter()

    def begin(self) -> None:
        for gpu in gpus.registered:
            gpu.refuses = False
        kernels.count_as_kernels(self.kind)
        training.count_as_pytorch(self.kind)
        ranks.stand_in_for_others(self.kind)
        self._enter(state)
        patch(ThreadState, "__init__")(self._new_thread)
        patch(Parameter, "__new__")(self._new_parameter)
        patch(Module, "__call__")(self._call_module)
        patch(engine, "_run")(self._run_backward)
        patch(_hooks.Hooked, "__new__")(self._new_optimizer)
        _hooks.register_optimizer_step_pre_hook(self._before_step)
        _hooks.register_optimizer_step_post_hook(self._after_step)
        safetensors_files.replace_functions(self.kind)

    def _new_thread(self, init: Any, thread: ThreadState) -> None:
        init(thread)
        self._enter(thread)

    def _enter(self, thread: ThreadState) -> None:
        thread.stack = thread.stack.pushed(Kinds(self.kind))

    def _new_parameter(self, new: Any, cls: Any, *args: Any, **kwargs: Any) -> Any:
        weight = new(cls, *args, **kwargs)
        data = args[0] if args else kwargs.get("data")
        self.weights.add(weight, *([] if data is None else [data]))
        return weight

    def _new_optimizer(self, new: Any, *args: Any, **kwargs: Any) -> Any:
        self.progress.add_optimizer(optimizer := new(*args, **kwargs))
        return optimizer

    def _call_module(self, call: Any, module: Module, /, *args: Any, **kwargs: Any) -> Any:
        if self._modules.name_of(module) is None:
            named = self._modules.name_model(module)
            self.weights.add_model(named)
            if any(each._parameters for _, each in named):
                self._has_model = True
                self.classify()
        running = self._modules.running
        outer, name = (running.module, running.layer), self._modules.name_of(module) or ""
        if running.module is None and not self.has_batch:
            given = (x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, Tensor))
            self.has_batch = next(
                (x._spec_.ndim > 1 and x._spec_.shape[0] > 1 for x in given), False
            )
        is_layer = name.endswith("*") and running.layer is None and not running.backward_passes
        running.module, running.layer = name, Layer(name) if is_layer else running.layer
        try:
            result = call(module, *args, **kwargs)
            if is_layer and running.layer is not None:
                self._end_layer(running.layer, result)
            return result
        finally:
            running.module, running.layer = outer

    def _end_layer(self, layer: Layer, result: object) -> None:
        layer.ended_at = self.tracker.tick()
        if state.grad_enabled:
            self._taped_layers.append(layer)
        for each in pytree.tree_leaves(result):
            if (block := self.kind.block_of(each)) is not None and block.entry.layer is layer:
                block.entry.layer = None

    def _run_backward(self, run: Any, *args: Any, **kwargs: Any) -> Any:
        running = self._modules.running
        while self._taped_layers:
            self._taped_layers.pop().backward_at = self.tracker.tick()
        running.backward_passes += 1
        try:
            result = run(*args, **kwargs)
        finally:
            running.backward_passes -= 1
        if not running.backward_passes:
            given = inspect.signature(run).bind(*args, **kwargs).arguments
            accumulates = given["accumulates"]
            if accumulates:
                self._find_leaf_weights(given["seeds"])
                self.classify()
                self._recent.clear()
            moment = self.tracker.tick(), self.kind.flops
            if self.progress.after_backward(user_line(), accumulates, *moment):
                self._stop(None)
        return result

    def _find_leaf_weights(self, seeds: Any) -> None:
        """Take the tape's leaves for the weights, if there is no module and no optimizer."""
        if not self._has_model and not self.progress.optimizers():
            for node in engine.reachable((node for node, _ in seeds), -1):
                if (leaf := getattr(node, "variable", None)) is not None:
                    self.weights.add(leaf)

    def _before_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self.weights.add_optimizer(optimizer)
        if isinstance(optimizer, LBFGS) and not self.kind.is_real:
            vectors = 2 * optimizer.param_groups[0]["history_size"]
            self.notes[
                "LBFGS decides from values how often to evaluate, so a step here is one "
                f"evaluation. Its history may add {vectors} times the parameters' size."
            ] = None

    def _after_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self.weights.mark_state(optimizer)
        self.weights.classify()
        self._recent.clear()
        if self.progress.after_step(optimizer, self.tracker.tick(), self.kind.flops):
            self._stop(None)

    def classify(self) -> None:
        """Count the weights outside a step, where the model may be half built or half freed."""
        self.weights.classify(keeps_larger=True)

    def _on_read(self, how: str) -> None:
        self.placeholders.setdefault(user_line(skips_packages=True), collections.Counter())[
            how
        ] += 1
        line = user_line()
        self._recent[line] += 1
        if self._recent[line] > (_MAX_TESTS if "truth" in how else _MAX_READS):
            self._stop(
                f"{line[0]}:{line[1]} got a placeholder {self._recent[line] - 1:,} times without "
                "a step between, so its loop seems to wait for a real value"
            )
