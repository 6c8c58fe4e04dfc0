"""A user's torch module as a model: many copies of it, each with its own weights and buffers."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import torch
from torch import Tensor, nn

from invlab.engine.isolation import isolated, rewinder, seeded
from invlab.engine.models import MLP, Linear, Model

# Rows times weights, up to which copies run side by side under `torch.vmap`.
_TOGETHER = 500_000


@dataclass(frozen=True)
class Module:
    """Any torch module, as a `Model`.

    Rows reach the module in their own shape, and `dim` counts the numbers in one. Dropout and batch
    normalisation are on in training and off in prediction, as in a loop of your own.

    Args:
        build: `build(dim, outputs)`, which makes the module under each seed; or an instance. That
            is copied, so every model starts from its weights and it never changes.
    """

    build: Callable[[int, int], nn.Module] | nn.Module

    def initial(self, dim: int, outputs: int, seed: int) -> Tensor:
        return nn.utils.parameters_to_vector(_trainable(self._made(dim, outputs, seed)).values())

    def scores(self, weights: Tensor, x: Tensor, outputs: int) -> Tensor:
        return self.copies(weights.shape[1], x[0], outputs).finished().scores(weights, x, outputs)

    def copies(self, count: int, rows: Tensor, outputs: int) -> "Copies":
        """Prepare for training. Frozen parameters are shared.

        Args:
            count: B, the number of copies.
            rows: A few rows, which give the shape, precision and device.
            outputs: C, the scores for each row.

        Returns:
            The copies, as a `Model`.
        """
        shape = tuple(rows.shape[1:])
        module = self._made(prod(shape), outputs, 0).to(rows)
        # A module in training mode may hold parts that its author has switched off on purpose.
        module = module if module.training else module.train()
        buffers = {name: torch.stack([b] * count) for name, b in module.named_buffers()}
        found = Copies(module, shape, buffers, together=count > 1)
        return found if _tried(found, rows[:2], outputs) else replace(found, together=False)

    @isolated()
    def _made(self, dim: int, outputs: int, seed: int) -> nn.Module:
        if isinstance(self.build, nn.Module):
            return copy.deepcopy(self.build)
        try:
            with seeded(seed):
                module = self.build(dim, outputs)
        except TypeError as error:
            raise ValueError(f"{_ADVICE} Calling it gave: {error}") from error
        if not isinstance(module, nn.Module):
            raise ValueError(f"{_ADVICE} It returned {module!r}.")
        return copy.deepcopy(module)


_ADVICE = (
    "model must be Linear(), MLP((32,)), a torch module, or a function that builds one from the "
    "numbers of inputs and outputs."
)


def as_model(given: Any) -> Model:
    """What a user may pass as `model`, as a `Model`."""
    if given is None:
        return Linear()
    ours = isinstance(given, type) and issubclass(given, MLP)
    if callable(given) and not ours:
        return Module(given)
    if ours or not (hasattr(given, "initial") and hasattr(given, "scores")):
        raise ValueError(f"{_ADVICE} It is {given!r}.")
    return given


@dataclass(frozen=True, eq=False)
class Copies:
    """B copies of `module`. Each of the `buffers` has B first, and training updates it in place."""

    module: nn.Module
    shape: tuple[int, ...]
    buffers: dict[str, Tensor]
    together: bool

    def initial(self, dim: int, outputs: int, seed: int) -> Tensor:
        return Module(self.module).initial(dim, outputs, seed)

    def scores(self, weights: Tensor, x: Tensor, outputs: int) -> Tensor:
        return self._run(weights, x, outputs, [])[0]

    def forward(self, weights: Tensor, x: Tensor, outputs: int) -> tuple[Tensor, Tensor]:
        """The scores, and the inputs (B, H, n) of the last layer with parameters to be called."""
        seen: list[Tensor] = []
        with ExitStack() as hooks:
            for layer in self.module.modules():
                if list(layer.parameters(recurse=False)):
                    hook = layer.register_forward_pre_hook(lambda _, given: seen.extend(given[:1]))
                    hooks.enter_context(hook)
            scores, *features = self._run(weights, x, outputs, seen)
        if not features:
            raise ValueError("The module's layers take no positional input, so it has no features.")
        return scores, features[0]

    def _run(self, weights: Tensor, x: Tensor, outputs: int, seen: list[Tensor]) -> list[Tensor]:
        """The scores, and then the last tensor that each pass leaves in `seen`, if any."""
        sets, n, _ = x.shape
        x = x.contiguous().view(sets, n, *self.shape)

        def forward(named: dict[str, Tensor], rows: Tensor) -> list[Tensor]:
            found = torch.func.functional_call(self.module, named, rows)
            if not isinstance(found, Tensor) or found.numel() != n * outputs:
                raise ValueError(f"The module must return {outputs} scores for each row.")
            return [values.reshape(n, -1).T for values in (found, *seen[-1:])]

        named = self._named(weights.T) | self.buffers
        # Side by side saves Python's time, but costs more than that once the rows are many.
        if self.together and (n * len(weights) <= _TOGETHER or not x.is_cpu):
            named = {name: value.unflatten(0, (sets, -1)) for name, value in named.items()}
            trials = torch.vmap(forward, in_dims=(0, None), randomness="same")
            return [part.flatten(0, 1) for part in torch.vmap(trials, randomness="same")(named, x)]
        # `.data` keeps one copy's update from counting as a change to the other copies' buffers.
        own = {
            k: [b.data for b in v] if k in self.buffers else v.unbind() for k, v in named.items()
        }
        each, rewind = [], rewinder()
        for b in range(weights.shape[1]):
            rewind()  # The same dropout for all, as side by side.
            each.append(forward({k: v[b] for k, v in own.items()}, x[b * sets // weights.shape[1]]))
        return [torch.stack(parts) for parts in zip(*each, strict=True)]

    def apart(self) -> Self:
        """The same copies with buffers of their own."""
        return replace(self, buffers={name: b.clone() for name, b in self.buffers.items()})

    def finished(self) -> Self:
        """The copies as they are now, for prediction."""
        return replace(self.apart(), module=copy.deepcopy(self.module).eval())

    def some(self, which: slice) -> Self:
        return replace(self, buffers={name: b[which] for name, b in self.buffers.items()})

    def to_module(self, weights: Tensor, outputs: int) -> nn.Module:
        """The first copy, with these `weights` (P,)."""
        module = copy.deepcopy(self.module)
        for name, value in self._named(weights).items():
            module.get_parameter(name).data.copy_(value)
        for name, values in self.buffers.items():
            module.get_buffer(name).copy_(values[0])
        return module

    def _named(self, weights: Tensor) -> dict[str, Tensor]:
        named = _trainable(self.module)
        parts = weights.contiguous().split([p.numel() for p in named.values()], dim=-1)
        pairs = zip(named.items(), parts, strict=True)
        return {name: part.view(part.shape[:-1] + p.shape) for (name, p), part in pairs}


def _trainable(module: nn.Module) -> dict[str, Tensor]:
    if not (named := {name: p for name, p in module.named_parameters() if p.requires_grad}):
        raise ValueError("The module has no trainable parameter.")
    return {name: p.detach() for name, p in named.items()}


@isolated()
def _tried(copies: Copies, rows: Tensor, outputs: int) -> bool:
    """Refuse a module that cannot read the rows, and say whether `torch.vmap` can run it."""
    weights = copies.initial(0, outputs, 0).unsqueeze(1)

    def attempt(together: bool) -> None:
        buffers = {name: b[:1].clone() for name, b in copies.buffers.items()}
        trial = replace(copies, buffers=buffers, together=together)
        trial.scores(weights, rows.flatten(1).unsqueeze(0), outputs)

    try:
        attempt(together=False)
    except RuntimeError as error:
        raise ValueError(f"The module cannot read rows of shape {copies.shape}: {error}") from error
    try:
        attempt(copies.together)
    except RuntimeError:  # Recurrent layers, or a branch on a tensor's value.
        return False
    return True
