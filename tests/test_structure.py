"""Rules for the code base as a whole."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

from solver.common.registry import PACKAGES

ROOT = Path(__file__).parent.parent
LIBRARY_PACKAGES = PACKAGES[:-1]  # all but workflows


def parse_modules(*packages):
    """Return the syntax tree of each module in `packages`, by its dotted name."""
    paths = [path for package in packages for path in (ROOT / package).rglob("*.py")]
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_bytes())
        for path in paths
    }


def walk_runtime_nodes(node):
    """Like `ast.walk`, without the blocks under `if TYPE_CHECKING`."""
    yield node
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from walk_runtime_nodes(child)


def list_imported_names(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


@pytest.mark.parametrize("package", LIBRARY_PACKAGES)
def test_a_library_package_imports_no_later_package_and_never_prints(package):
    forbidden = {*PACKAGES[PACKAGES.index(package) + 1 :], "cyclopts", "argparse"}
    for module, tree in parse_modules(package).items():
        nodes = list(ast.walk(tree))
        assert not forbidden & {name.split(".")[0] for name in list_imported_names(nodes)}, module
        assert not any(isinstance(node, ast.Name) and node.id == "print" for node in nodes), module


def test_library_messages_name_parameters_and_not_flags():
    flag = re.compile(r"(?<![\w-])--(?!plugin\b)[a-z]")  # --plugin has no Python parameter
    offenders = [
        f"{module}:{node.lineno}"
        for module, tree in parse_modules(*LIBRARY_PACKAGES).items()
        for nodes in [list(ast.walk(tree))]
        for docstrings in [{node.value for node in nodes if isinstance(node, ast.Expr)}]
        for node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        if node not in docstrings and flag.search(re.sub("`[^`]*`", "", node.value))
    ]
    assert offenders == []


def test_modules_have_no_import_cycle():
    modules = parse_modules(*PACKAGES)
    imports = {
        module: modules.keys() & set(list_imported_names(walk_runtime_nodes(tree)))
        for module, tree in modules.items()
    }
    assert "solver.mesh.patch" in imports["solver.mesh.poisson"]
    graphlib.TopologicalSorter(imports).prepare()  # raises CycleError, which lists the cycle
