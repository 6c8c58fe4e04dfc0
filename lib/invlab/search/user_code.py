"""A user's methods, problems and models: sending them to workers, and noticing an edit."""

import io
import pickle
import site
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import torch
from torch import Tensor

from invlab.cache import digest

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def is_ours(*values: object) -> bool:
    """Whether each value is of one of the library's own classes."""
    return all(type(value).__module__.startswith("invlab.") for value in values)


def serialise(value: object) -> bytes:
    """Pickle `value` with the user's code in it, so that workers need not be able to import it."""
    with _by_value():
        return cloudpickle.dumps(value)


def fingerprint(*values: object) -> str:
    """A hash of the user's code that `values` reach, both as it runs and as it is on disk."""
    pickled = io.BytesIO()
    with _by_value() as modules:
        try:
            _Describer(pickled).dump(values)
        except Exception:  # What cannot be described is never taken for what ran before.
            return uuid.uuid4().hex
    files = sorted({Path(str(module.__file__)) for module in modules})
    return digest(pickled.getvalue(), *(path.read_bytes() for path in files if path.is_file()))


class _Describer(cloudpickle.Pickler):
    """Writes what is only ever hashed: the same bytes for the same code, whatever it holds."""

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if isinstance(obj, type) and isinstance(reduced, tuple) and len(reduced) > 2:
            # Without the random identifier that cloudpickle gives a class.
            return str, (obj.__qualname__,), (obj.__bases__, reduced[2])
        if isinstance(obj, Tensor):  # Without the address of its memory.
            return str, (
                digest(obj.detach().to_dense().to("cpu", torch.complex128).numpy().tobytes()),
            )
        if issubclass(type(obj), io.IOBase):
            return str, ("a file",)
        if not isinstance(obj, type | FunctionType) and type(obj) not in self.dispatch_table:
            try:
                obj.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
            except Exception:  # A lock, a connection or the like.
                return str, (type(obj).__name__,)
        return reduced


@contextmanager
def _by_value() -> Iterator[list[ModuleType]]:
    """Have cloudpickle copy, not name, what comes from Python files outside installed packages."""
    modules = [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and vars(module).get("__name__") == name
        and (file := str(vars(module).get("__file__"))).endswith(".py")
        and not file.startswith(_INSTALLED)
        and Path(file).is_absolute()
        and name.partition(".")[0] != "invlab"
    ]
    registered = cloudpickle.list_registry_pickle_by_value()
    added = [module for module in modules if module.__name__ not in registered]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield modules
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
