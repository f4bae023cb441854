import ast
import sys
from importlib import metadata

import pytest
from packaging.utils import canonicalize_name

from tests.packaging.requirements import CHECKOUT, PACKAGES, list_declared_requirements

# Imported by torch's SummaryWriter and by tifffile.
INDIRECT = {"tensorboard", "imagecodecs"}


def iterate_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "import_extra":
            yield from (item.value for item in node.args[:1] if isinstance(item, ast.Constant))


@pytest.fixture(scope="module")
def imports():
    """Each third-party module that we import, with the distributions that hold it."""
    files = [path for package in PACKAGES for path in (CHECKOUT / package).rglob("*.py")]
    modules = {name.partition(".")[0] for path in files for name in iterate_imported_modules(path)}
    distributions = metadata.packages_distributions()
    distributions.setdefault("onnxruntime", ["onnxruntime"])  # not installed on Python 3.15
    return {
        module: set(map(canonicalize_name, distributions.get(module, [])))
        for module in modules - sys.stdlib_module_names - set(PACKAGES)
    }


def get_declared_names(*extras):
    return {
        canonicalize_name(item.name)
        for extra in extras
        for item in list_declared_requirements(extra)
    }


def test_every_import_is_declared(imports):
    allowed = get_declared_names(None, "dask", "onnx")
    assert [
        module for module, distributions in imports.items() if not distributions & allowed
    ] == []


def test_every_dependency_is_used(imports):
    assert get_declared_names(None) - set().union(*imports.values()) - INDIRECT == set()
