"""Writes a small training program in plain PyTorch from a seed.

`python -m tests.fuzz.generator SEED` prints one, which `python` and `rushlight run` can both run.
"""

import random
import sys
import textwrap

from tests.fuzz import parts

_STEPS = 8
_PROGRAM = """\
import numpy as np
import torch

nn, F, func = torch.nn, torch.nn.functional, torch.func
ERRORS = torch.linalg.LinAlgError, IndexError, ValueError, RuntimeError
rng = np.random.default_rng({seed})


def uniform(*shape):
    return torch.tensor(rng.uniform(-1, 1, shape))


def integers(high, *shape):
    return torch.tensor(rng.integers(0, high, shape))


def kind_of(error):
    return [isinstance(error, each) for each in ERRORS]


def slope(y, x):
    if y is None or not y.requires_grad:
        return None
    return torch.autograd.grad(y.sum(), x, create_graph=True, allow_unused=True)[0]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last, self.spare = nn.Linear(4, 4), nn.Linear(4, 2), nn.Linear(2, 2)
        self.register_buffer("carried", uniform(4))
{layers}

    def forward(self, x, ids, edges):
{forward}
        return self.last(h)


model = Model().double()
with torch.no_grad():
    for parameter in model.parameters():
        parameter.copy_(0.7 * uniform(*parameter.shape))
state, seen = uniform(5, 4), integers(3, 5)
window = state[1:4, ::2]
optimizers = [{optimizers}]
torch.manual_seed({seed})


def update():
{update}


def step(network, x, t, ids, edges, k, fault):
    out = []
{step}
    return loss, out


def main(compile=lambda function: function):
    network, run, log = {network}, {run}, []
    for number, (n, is_faulty) in enumerate({schedule}):
        x, t, ids, k = uniform(n, 4), uniform(n, 2), integers(5, n), integers(5)
        edges = integers(max(n, 1), 2, n and n + 9)
        try:
            loss, out = run(network, x, t, ids, edges, k, torch.tensor(is_faulty))
        except ERRORS as error:
            if not ({may_fail}):
                raise
            log.append(kind_of(error))
            window.add_(0.125)
            continue
{after_step}
    return dict(
        steps=log,
        state=[state, window, seen, torch.rand(1)],
        model=dict(model.state_dict()),
        gradients={{name: each.grad for name, each in model.named_parameters()}},
    )


if __name__ == "__main__":
    print(main())
"""


def program(seed: int) -> str:
    return _Writer(seed).source()


def _indented(lines: list[str], depth: int = 1) -> str:
    return textwrap.indent("\n".join(lines), "    " * depth)


class _Writer:
    def __init__(self, seed: int) -> None:
        self.seed, self.random = seed, random.Random(seed)
        self.pick = self.random.choice
        self.order = self.pick([0, 0, 0, 1, 1, 2, 3])
        self.transform = self.pick(["", "", "batch", "sample"]) if not self.order else ""
        self.compiles = self.pick(["step", "step", "step", "gradients", "loss", "model"])
        self.hazard = self.pick(["", "caught in the step", "caught in the loop"])
        is_deep = self.order > 1 or self.transform
        self.blocks = [self._block() for _ in range(1 if is_deep else self.pick([1, 2, 2]))]

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def source(self) -> str:
        layers, forward = self._model()
        may_fail = ["is_faulty"]
        if any("BatchNorm" in each for each in layers):
            may_fail.append("n == 1")
        step, after_step = self._loss(), []
        (after_step if self.compiles == "loss" else step).append("loss.backward()")
        if self.compiles == "step":
            step.append("out.append(update())")
        else:
            period = self.pick(["", "if number % 3 == 1:\n    "])
            after_step.append(f"{period}log.append(update())")
        if self.compiles != "loss":
            step += [*self._writes(), "loss = loss.detach()"]
        after_step.append(f"log.append(({self.pick(['loss', 'loss.item()'])}, out))")
        if self.chance(0.2):
            after_step.append("optimizers[0].param_groups[0]['lr'] *= 0.9")
        if self.chance(0.15):
            after_step.append(f"model.train(number < {_STEPS - 3})")
        return _PROGRAM.format(
            seed=self.seed,
            layers=_indented(layers, 2),
            forward=_indented(forward, 2),
            optimizers=", ".join(self._optimizers()),
            update=_indented(self._update()),
            step=_indented(step),
            network="compile(model)" if self.compiles == "model" else "model",
            run="step" if self.compiles == "model" else "compile(step)",
            schedule=self._schedule(),
            may_fail=" or ".join(may_fail),
            after_step=_indented(after_step, 2),
        )

    def _block(self) -> parts.Block:
        while True:
            block = self.pick(self.pick(parts.BLOCKS))
            if (
                self.order <= block.max_order
                and (block.is_transformable or not self.transform)
                and not (block.needs_batch and self.transform == "sample")
            ):
                return block

    def _activation(self) -> str:
        return self.pick(self.pick([parts.SMOOTH, parts.KINKED]))

    def _model(self) -> tuple[list[str], list[str]]:
        layers, forward = [], ["h = self.first(x)", f"h = {self._activation()}"]
        for number, block in enumerate(self.blocks):
            if block.layer:
                layers.append(f"self.layer{number} = {block.layer}")
            lines = block.lines.replace("LAYER", f"self.layer{number}")
            forward.append(lines.replace("ACTIVATION", self._activation()))
        if self.chance(0.1):
            layers.append("self.first.weight.requires_grad_(False)")
        return layers, forward

    def _loss(self) -> list[str]:
        lines = ["x.requires_grad_()"] if self.order else []
        shift = self.pick(["", " + 0.1 * state[k, :2].clone()", " + model.carried[2:]"])
        lines += [
            f"y = network(x, ids, edges){shift}",
            "v = (y.detach().sum(0).repeat(2) / (len(x) + 1) + state[0]).sin()",
            self.pick(parts.LOSSES),
            *self._derivatives(),
        ]
        if self.chance(0.15):
            lines.append("if loss > 0.6 * len(x):\n    loss = loss + model.spare(y).sin().sum()")
        # The tape has saved `t`, and must not see it change.
        lines += [each for each in self._writes() if not each.startswith("t[")]
        return [*lines, *self._hazard(), "loss = loss / (len(x) + 1)"]

    def _derivatives(self) -> list[str]:
        penalty = "loss = loss + 0.1 * d.sin().square().sum()\nout.append({'slope': d.detach()})"
        if self.transform:
            table = parts.TRANSFORMS if self.transform == "batch" else parts.SAMPLE_TRANSFORMS
            return [self.pick(table), penalty]
        if not self.order:
            return []
        lines = ["d = slope(y, x)"]
        lines += ["d = slope(d if d is None else d[:, 0], x)"] * (self.order - 1)
        return [
            *lines,
            "if d is None:",
            "    out.append({'slope': None})",
            "else:",
            _indented([penalty]),
        ]

    def _writes(self) -> list[str]:
        return self.random.sample(parts.WRITES, self.random.randint(0, 2))

    def _hazard(self) -> list[str]:
        if not self.hazard:
            return []
        lines = ["window.mul_(0.95)", self.pick(parts.HAZARDS), "loss = loss + 0.05 * extra"]
        lines.append("state[4].add_(v, alpha=0.05)")
        if self.hazard == "caught in the loop":
            return lines
        handler = ["out.append(kind_of(error))", "seen.add_(1)"]
        return ["try:", _indented(lines), "except ERRORS as error:", _indented(handler)]

    def _optimizers(self) -> list[str]:
        groups = ["model.parameters()"]
        if self.chance(0.2):
            groups = ["list(model.parameters())[:2]", "list(model.parameters())[2:]"]
        chosen = (self.pick(parts.OPTIMIZERS).replace("PARAMETERS", each) for each in groups)
        return [f"torch.optim.{each}" for each in chosen]

    def _update(self) -> list[str]:
        lines = ["nn.utils.clip_grad_norm_(model.parameters(), 0.5)"] if self.chance(0.15) else []
        return [
            *lines,
            "for optimizer in optimizers:\n    optimizer.step()",
            "gradients = [each.grad for each in model.parameters()]",
            self.pick(["model.zero_grad()"] * 3 + ["model.zero_grad(set_to_none=False)"]),
            "return gradients",
        ]

    def _schedule(self) -> list[tuple[int, int]]:
        """Each step's batch size, and whether it is to fail."""
        sizes = [self.pick([3, 6, 7, 9, 11, 19]) for _ in range(_STEPS)]
        sizes[:2] = 6, 7  # so that the first build is for all sizes
        if self.chance(0.15):
            sizes = [7] * _STEPS
        faults = [0] * _STEPS
        smallest = int(self.transform == "sample")  # PyTorch's `vmap` cannot take an empty batch
        for _ in range(self.pick([0, 1, 2])):
            sizes[self.random.randrange(3, _STEPS)] = self.pick([smallest, 1])
        for _ in range(self.pick([1, 2]) if self.hazard else 0):
            faults[self.random.randrange(1, _STEPS - 1)] = 1
        return list(zip(sizes, faults, strict=True))


if __name__ == "__main__":
    print(program(int(sys.argv[1])), end="")
