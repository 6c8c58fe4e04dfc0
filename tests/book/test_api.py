"""Everything on the API page describes each of its arguments, and its result."""

import inspect
import re
from importlib import import_module

import pytest
from tiny_book import ROOT

from invlab.engine import Model
from invlab.publish.api import arguments

MODULES = re.findall(r"_generated/api-(\S+)\.md", (ROOT / "book/api.md").read_text("utf-8"))


def ours(thing):
    return getattr(thing, "__module__", "").startswith("invlab")


def public(module):
    """What autodoc lists: each callable's name, and the docstrings that may describe it."""
    own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    for name in getattr(module, "__all__", [name for name in own if name[0] != "_"]):
        thing = getattr(module, name)
        if inspect.isclass(thing) and ours(thing) and not issubclass(thing, Exception):
            if not vars(thing).get("_is_protocol"):
                yield name, thing, [base.__doc__ for base in thing.__mro__]
            for key, member in inspect.getmembers(thing, inspect.isroutine):
                if key[0] != "_" and ours(member) and callable(member):
                    bases = [base for base in (*thing.__mro__, Model) if key in vars(base)]
                    docs = [getattr(base, key).__doc__ for base in bases]
                    yield member.__qualname__, member, docs
        elif inspect.isfunction(inspect.unwrap(thing)):
            yield name, thing, [thing.__doc__]


def missing(thing, docs):
    described = [name for doc in docs for name in arguments(doc)]
    signature = inspect.signature(thing)
    absent = [name for name in signature.parameters if name not in ("self", "_", *described)]
    returns = not inspect.isclass(thing) and signature.return_annotation not in (None, "None")
    return absent + ["the result"] * (returns and not any("Returns:" in str(doc) for doc in docs))


@pytest.mark.parametrize("name", MODULES)
def test_every_argument_and_result_is_described(name):
    gaps = {key: missing(thing, docs) for key, thing, docs in public(import_module(name))}
    lines = [f"{name}.{key}: {', '.join(absent)}" for key, absent in gaps.items() if absent]
    assert gaps
    assert not lines, "\n".join(["Not described:", *lines])
