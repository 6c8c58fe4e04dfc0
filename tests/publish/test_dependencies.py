"""What the code imports is what the project declares."""

import ast
import sys
import tomllib
from importlib.metadata import distributions, packages_distributions

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from tiny_book import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
DECLARED = [*PROJECT["dependencies"], *EXTRAS["images"], *EXTRAS["cluster"]]
LINES = (ROOT / "requirements.txt").read_text(encoding="utf-8").splitlines()
PINS = dict(line.split("==") for line in LINES if "==" in line)
# Started as programs, or loaded by name from _config.yml, or needed by users' cluster scripts.
NOT_IMPORTED = {
    "cryptography",
    "dask-jobqueue",
    "ipykernel",
    "sphinx-exercise",
    "sphinx-mathjax-offline",
    "sphinx-proof",
}


def imports(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_the_dependencies_are_exactly_what_is_used():
    files = [*ROOT.glob("lib/invlab/**/*.py"), *ROOT.glob("notebooks/*.py")]
    modules = {name[0] for file in files for name in imports(file)} - sys.stdlib_module_names
    providers = packages_distributions()
    used = {canonicalize_name(providers[module][0]) for module in modules - {"invlab"}}
    assert used | NOT_IMPORTED == {canonicalize_name(Requirement(r).name) for r in DECLARED}


def test_every_dependency_is_pinned_within_its_range():
    for requirement in map(Requirement, DECLARED):
        assert PINS[canonicalize_name(requirement.name)] in requirement.specifier


def test_the_ranges_admit_what_colab_has():
    ranges = {r.name: r.specifier for r in map(Requirement, DECLARED)}
    colab = {"torch": "2.11.0", "pandas": "2.2.2", "numpy": "2.0.2", "scikit-learn": "1.6.1"}
    colab |= {"ipython": "7.34.0", "ipykernel": "6.17.1", "jupyter-client": "7.4.9"}
    assert [name for name, version in colab.items() if version not in ranges[name]] == []


def test_every_pin_installs_on_the_python_of_debian_12():
    pinned = [d for d in distributions() if PINS.get(canonicalize_name(d.name)) == d.version]
    needs = {d.name: SpecifierSet(d.metadata.get("Requires-Python", "")) for d in pinned}
    assert [name for name, python in needs.items() if "3.11.2" not in python] == []
