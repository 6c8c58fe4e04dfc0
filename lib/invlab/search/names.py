"""Finding a problem, a method or a model from a name, a class or an instance."""

import ast
import pkgutil
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, TypeAlias, TypeVar

from invlab.engine import MLP, Glorot, Linear, Model, Module
from invlab.engine.modules import as_model
from invlab.methods import METHODS, ISRMean, Method
from invlab.methods.hyper import Default
from invlab.problems import unit_tests
from invlab.problems.base import Problem
from invlab.problems.benchmark import Benchmark
from invlab.problems.colored_mnist import ColoredMNIST
from invlab.problems.houses import HousePrices
from invlab.problems.time_space import Space, Time

ProblemLike: TypeAlias = str | type[Benchmark] | Benchmark
MethodLike: TypeAlias = str | type[Method] | Method
T = TypeVar("T")

PROBLEMS: dict[str, type[Benchmark]] = {
    **unit_tests.PROBLEMS,
    **{problem.name: problem for problem in (Time, Space, HousePrices, ColoredMNIST)},
}
"""Every problem by name."""
ALL_PROBLEMS = [name + form for name in unit_tests.PROBLEMS for form in ("", "-scrambled")]
_NETWORKS = {"mlp": MLP, "glorot": Glorot}


def find_problem(given: ProblemLike, **settings: Any) -> Benchmark:
    """A name or a class is given those of the `settings` that it has; an instance keeps its own."""
    if isinstance(given, Benchmark):
        return given
    if isinstance(given, str) and given in ALL_PROBLEMS and given.endswith("-scrambled"):
        given, settings = given.removesuffix("-scrambled"), settings | {"scrambled": True}
    kind = _find_class(given, Benchmark, "problem", PROBLEMS, ", a unit test with -scrambled")
    return kind(**_values(kind, settings))


def find_method(
    given: MethodLike, problem: Benchmark | None = None, settings: Mapping[str, Any] | None = None
) -> Method:
    """The method with its `settings`, and with what the `problem` publishes or lets it know.

    A published hyperparameter only replaces the default, so a search still draws it. An instance
    keeps all its other fields.
    """
    method = given if isinstance(given, Method) else _find_class(given, Method, "method", METHODS)()
    if problem:
        published = problem.protocol.settings
        values = _values(method, {**published.get("*", {}), **published.get(method.name, {})})
        hyper = {name: Default(values[name]) for name in method.left_open() if name in values}
        method = replace(method, **(hyper if given is method else values | hyper))
    if isinstance(problem, Problem) and isinstance(method, ISRMean) and method.dim_inv is None:
        method = replace(method, dim_inv=problem.dim_inv)
    return replace(method, **_values(method, settings or {}))


def find_model(given: Any) -> Model:
    """A model, a torch module or its builder, or a name: "linear", "mlp:32,32", "file:Name"."""
    if not isinstance(given, str):
        return as_model(given)
    kind, _, widths = given.partition(":")
    if given == "linear":
        return Linear()
    if kind in _NETWORKS and all(width.strip().isdecimal() for width in widths.split(",")):
        return _NETWORKS[kind](tuple(map(int, widths.split(","))))
    if widths and kind not in _NETWORKS:
        return as_model(_load(given, "model"))
    raise ValueError(
        f"Unknown model {given!r}. Choose from: linear, mlp:WIDTHS or glorot:WIDTHS, as in "
        "mlp:32,32, or give package.module:Name."
    )


def model_name(model: Model) -> str:
    """The model as a sweep's rows record it."""
    if isinstance(model, Module):
        return getattr(model.build, "__name__", type(model.build).__name__)
    return repr(model) if isinstance(model, MLP) else type(model).__name__


def setting_names(owner: Any) -> list[str]:
    """What can be set on a problem or a method."""
    return [field.name for field in fields(owner) if field.init]


def _values(owner: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those `settings` that the `owner` has. Text is read as the kind of value that it replaces."""
    known = {name: settings[name] for name in setting_names(owner) if name in settings}
    return {
        name: _read(name, value, getattr(owner, name, None)) if isinstance(value, str) else value
        for name, value in known.items()
    }


def _read(name: str, text: str, default: Any) -> Any:
    try:
        if isinstance(default, bool):
            return {"true": True, "false": False}[text.strip().lower()]
        if isinstance(default, tuple):
            return tuple(map(float, text.strip("()[] ,").split(",")))
        kind = next((k for k in (int, float, str) if isinstance(default, k)), ast.literal_eval)
        return kind(text)
    except (KeyError, ValueError, SyntaxError):
        raise ValueError(f"{name} needs a value such as {default!r}, not {text!r}.") from None


def _load(name: str, kind: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot load the {kind} {name!r}: {error}.") from error


def _find_class(
    given: Any, base: type[T], kind: str, known: Mapping[str, type[T]], hint: str = ""
) -> type[T]:
    found = given
    if isinstance(given, str):
        found = _load(given, kind) if ":" in given else known.get(given)
        if found is None:
            raise ValueError(
                f"Unknown {kind} {given!r}. Choose from: {', '.join(known)}{hint}, all, "
                "or give package.module:Name."
            )
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ValueError(f"{given!r} is not a subclass of {base.__module__}.{base.__name__}.")
    return found
