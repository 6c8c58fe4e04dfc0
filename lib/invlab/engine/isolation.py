"""Keeping torch's global settings out of our results, and ours out of the caller's program."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def isolated() -> Iterator[None]:
    """Run under torch's factory settings, and then put back the caller's and its random state."""
    with ExitStack() as stack:
        if (dtype := torch.get_default_dtype()) != torch.float32:
            stack.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        for backend in (torch.backends.cuda, torch.backends.mkldnn):
            products = backend.matmul
            if (precision := products.fp32_precision) in ("tf32", "bf16"):
                stack.callback(setattr, products, "fp32_precision", precision)
                products.fp32_precision = "ieee"
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.callback(rewinder())
        # Decayed weights fall below 1e-38, where arithmetic is very slow unless they count as 0.
        stack.callback(torch.set_flush_denormal, bool(torch.tensor(1e-30) * 1e-10 == 0))
        torch.set_flush_denormal(True)
        yield


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw from this seed on the CPU and on any GPU in use, and then go on as before."""
    with ExitStack() as stack:
        stack.callback(rewinder())
        for generator in _generators():
            generator.manual_seed(seed)
        yield


def rewinder() -> Callable[[], object]:
    """A function that puts torch's random state back as it is now."""
    states = [(generator, generator.get_state()) for generator in _generators()]
    return lambda: [generator.set_state(state) for generator, state in states]


def _generators() -> list[torch.Generator]:
    # Those of the GPUs appear when one is first used.
    return [torch.default_generator, *torch.cuda.default_generators]
