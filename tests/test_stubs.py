"""The .pyi stubs, which mypy trusts, describe the kernels as they are compiled."""

import ast
import importlib
import inspect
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


def check_constructor(cls, names):
    """A constructor has no signature to read, but says what is wrong with a call before it runs."""
    with pytest.raises(TypeError, match=f"{len(names)} positional argument"):
        cls(*[None] * (len(names) + 1))
    for place, name in enumerate(names):
        with pytest.raises(TypeError, match=f"multiple values for .*'{name}'"):
            cls(*[None] * (place + 1), **{name: None})


def check(body, owner):
    """Holds the statements of a stub's module or class against the compiled one."""
    declared = set()
    for node in body:
        match node:
            case ast.FunctionDef(name="__init__" as name):
                check_constructor(owner, [argument.arg for argument in node.args.args[1:]])
            case ast.FunctionDef(name=name):
                parameters = inspect.signature(getattr(owner, name)).parameters.values()
                assert [each.name for each in parameters] == [argument.arg for argument in node.args.args]
                assert sum(each.default is not each.empty for each in parameters) == len(node.args.defaults)
            case ast.ClassDef(name=name):
                check(node.body, getattr(owner, name))
            case ast.AnnAssign(target=ast.Name(id=name)):
                assert hasattr(owner, name)
            case ast.Assign(targets=[ast.Name(id=name)]):
                assert getattr(owner, name) == ast.literal_eval(node.value)
            case _:
                continue
        declared.add(name)
    functions = {name for name, value in vars(owner).items() if "cython_function" in type(value).__name__}
    assert functions | set(getattr(owner, "__members__", ())) <= declared


@pytest.mark.parametrize("stub", STUBS, ids=str)
def test_a_stub_has_the_names_and_parameters_of_its_kernel(stub):
    check(ast.parse((ROOT / stub).read_text()).body, compiled(stub))


def test_every_kernel_has_a_stub():
    folders = {ROOT: Path(), ROOT / "portable": Path("simd")}
    for folder, stubs in folders.items():
        for module in pkgutil.iter_modules([str(folder)]):
            assert module.ispkg or module.name.startswith("_") or stubs / f"{module.name}.pyi" in STUBS
