"""The .pyi stubs, which mypy trusts, describe the kernels as they are compiled."""

import ast
import enum
import importlib
import pkgutil
from pathlib import Path

import pytest

from loglin import kernels

ROOT = Path(kernels.__file__).parent
STUBS = sorted(path.relative_to(ROOT) for path in ROOT.rglob("*.pyi"))


def compiled(stub):
    if stub.parent.name == "simd":
        return kernels.load(stub.stem)
    return importlib.import_module(".".join([kernels.__name__, *stub.with_suffix("").parts]))


def parameters(function):
    """The names of its parameters, and how many of them have defaults."""
    return [argument.arg for argument in function.args.args], len(function.args.defaults)


def declared(body):
    """What a module or class of a stub holds: parameters, members, an enum's value or None, by name."""
    members = {}
    for node in body:
        if isinstance(node, ast.FunctionDef):
            members[node.name] = parameters(node)
        elif isinstance(node, ast.ClassDef):
            members[node.name] = declared(node.body)
        elif isinstance(node, ast.AnnAssign):
            members[node.target.id] = None
        elif isinstance(node, ast.Assign):
            members[node.targets[0].id] = ast.literal_eval(node.value)
    return members


def found(name, value):
    """The same for a compiled object. Cython writes a signature on the first line of a docstring."""
    if isinstance(value, enum.EnumMeta):
        return {member.name: member.value for member in value}
    if isinstance(value, type):
        members = {key: member for key, member in vars(value).items() if not key.startswith("_")}
        members |= {key: vars(value)[key] for key in ("__init__", "__len__") if key in vars(value)}
        return {key: found(key, member) for key, member in members.items()}
    if name == "__len__":
        return ["self"], 0
    if callable(value):
        return parameters(ast.parse(f"def {value.__doc__.splitlines()[0]}: ...").body[0])
    return None


@pytest.mark.parametrize("stub", STUBS, ids=str)
def test_a_stub_has_the_names_and_parameters_of_its_kernel(stub):
    module = compiled(stub)
    expected = declared(ast.parse((ROOT / stub).read_text()).body)
    assert {name: found(name, getattr(module, name)) for name in expected} == expected
    functions = {name for name, value in vars(module).items() if "cython_function" in type(value).__name__}
    assert functions <= expected.keys()


def test_every_kernel_has_a_stub():
    folders = {ROOT: Path(), ROOT / "portable": Path("simd")}
    for folder, stubs in folders.items():
        for module in pkgutil.iter_modules([str(folder)]):
            assert module.ispkg or module.name.startswith("_") or stubs / f"{module.name}.pyi" in STUBS
