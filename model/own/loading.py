"""Finding a class that the user has named, and telling whether its code has changed."""

import ast
import sys
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any
from uuid import uuid4

from cassubts.pipeline.errors import InputError

NO_FILE = "no file "
"""How the hash starts of a class that was typed into a notebook. It is then new for every definition."""


def load(name: str) -> Any:
    """Return what `module:Class` or `path/to/file.py:Class` names."""
    place, _, attribute = name.rpartition(":")
    if place.lower().endswith(".py"):
        if not (path := Path(place).expanduser()).is_file():
            raise InputError(f"Model {name}: there is no file {place}.")
        module = _run_file(path.resolve(), path.read_bytes())
    else:
        try:
            module = import_module(place)
        except ModuleNotFoundError as error:
            if not f"{place}.".startswith(f"{error.name}."):
                raise
            raise InputError(f"Model {name}: {place} is not installed. Name a file as path/to/file.py:Class.") from None
    if not hasattr(module, attribute):
        own = [
            key for key, each in vars(module).items() if isinstance(each, type) and each.__module__ == module.__name__
        ]
        raise InputError(f"Model {name}: {place} has no {attribute}. Its classes are: {', '.join(own) or 'none'}.")
    return getattr(module, attribute)


@cache
def _run_file(path: Path, source: bytes) -> ModuleType:
    """Run a file as a module that can import its neighbours. No .pyc is used, as one can outlive a quick edit."""
    tree = ast.parse(source, path)
    module = ModuleType(f"model_{sha256(ast.unparse(tree).encode()).hexdigest()[:12]}")  # the same wherever it lies
    module.__file__, sys.modules[module.__name__] = str(path), module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    exec(compile(tree, path, "exec"), vars(module))
    return module


@cache
def source_hash(kind: type) -> str:
    """Hash the class's file, and what that imports from its own folder or package, but for comments and layout."""
    file = Path(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")
    if file.suffix != ".py" or not file.is_file():
        return NO_FILE + uuid4().hex
    package = kind.__module__.split(".")[: None if file.stem == "__init__" else -1]
    root, waiting, code = file.parents[len(package)], [file], dict[Path, str]()
    while waiting:
        if (path := waiting.pop()) not in code and path.is_file():
            code[path] = ast.unparse(tree := ast.parse(path.read_bytes()))
            for place in (place for node in ast.walk(tree) for place in _imported(node, path, root)):
                if place.is_relative_to(root.joinpath(*package[:1])) and not place.is_relative_to(root / "cassubts"):
                    waiting += place.with_name(f"{place.name}.py"), place / "__init__.py"
    return sha256("\0".join(sorted(code.values())).encode()).hexdigest()


def _imported(node: ast.AST, file: Path, root: Path) -> list[Path]:
    """Return where the modules of an import statement would lie under `root`, without their endings."""
    if isinstance(node, ast.ImportFrom):
        base = (file.parents[node.level - 1] if node.level else root).joinpath(*(node.module or "").split("."))
        return [base, *(base / each.name for each in node.names)]
    return [root.joinpath(*each.name.split(".")) for each in node.names] if isinstance(node, ast.Import) else []


def subclasses(kind: Any) -> Iterator[Any]:
    for child in kind.__subclasses__():
        yield child
        yield from subclasses(child)
