"""Describes the library's public names as lines of text, and checks such a line against today's.

tutti_native.pci                a module, followed by its names
  Bdf(domain, bus) < Base       a class: how it is called, and what it derives from
  Bdf.parse(text, *, seed=0)    a function or method; `...` is a default that is no literal
  Bdf.bus                       a constant, field, property or attribute
"""

import ast
import dis
import enum
import importlib
import inspect
import os
from functools import cache
from inspect import Parameter
from itertools import pairwise
from pathlib import Path

PACKAGES = ("tutti_native", "tutti_qual")
_PROTOCOLS = {
    f"__{name}__"
    for name in ("bool", "call", "contains", "enter", "exit", "getitem", "iter", "len", "lt")
}
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_GATHERING = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def describe():
    for module in sorted(_modules()):
        yield module
        loaded = importlib.import_module(module)
        for name in sorted(_defined_in(loaded)):
            yield from (f"  {line}" for line in _describe(name, getattr(loaded, name), module))


def _modules():
    for package in PACKAGES:
        root = Path(importlib.import_module(package).__file__).parent
        for folder, _, files in os.walk(root, followlinks=True):
            parts = (package, *Path(folder).relative_to(root).parts)
            for stem in (file[:-3] for file in files if file.endswith(".py")):
                if stem == "__init__":
                    yield ".".join(parts)
                elif not stem.startswith(("_", "test_", "conftest")):
                    yield ".".join((*parts, stem))


def _defined_in(module):
    """What a module imports for its own use is not public, and pytest alone calls its hooks."""
    names = set(getattr(module, "__all__", ()))
    for node in ast.parse(Path(module.__file__).read_text()).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for part in ast.walk(node):
                if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                    names.add(part.id)
    return {
        name
        for name in names
        if not name.startswith(("_", "pytest_"))
        and name in vars(module)
        and type(vars(module)[name]).__name__ != "TypeVar"
    }


def _describe(name, value, module):
    if not inspect.isclass(value) or not value.__module__.startswith(PACKAGES):
        yield name + (_spell(_signature(value)) if inspect.isfunction(value) else "")
        return
    bases = [base for base in value.__bases__ if base.__module__.startswith((*PACKAGES, "built"))]
    bases = [base.__name__ for base in bases if base is not object and base.__name__[0] != "_"]
    yield name + _spell(_signature(value)) + "".join(f" < {base}" for base in bases)
    if value.__module__ == module:
        inherited = [base for base in value.__mro__[1:] if base.__name__[0] == "_"]
        for member in sorted(set().union(*map(_members, [value, *inherited]))):
            if member in _PROTOCOLS:
                yield f"{name}.{member}"
            elif not member.startswith(("_", "pytest_")):
                yield f"{name}.{member}{_spell(_method_signature(value, member))}"


@cache
def _members(cls):
    """What the class itself defines, with its fields and the attributes that its methods set."""
    names = {*vars(cls), *inspect.get_annotations(cls)}
    for function in filter(inspect.isfunction, vars(cls).values()):
        for before, step in pairwise(dis.get_instructions(function)):
            if step.opname == "STORE_ATTR" and before.argrepr.endswith("self"):
                names.add(step.argval)
    return names


def _signature(value):
    if isinstance(value, enum.EnumMeta) or getattr(value, "_is_protocol", False):
        return None
    try:
        return inspect.signature(value)
    except (TypeError, ValueError):
        return None


def _static(cls, name):
    member = inspect.getattr_static(cls, name, None)
    return _static(cls, member.name) if type(member).__name__ == "Renamed" else member


def _method_signature(cls, name):
    """As an instance's caller sees it."""
    member = _static(cls, name)
    if inspect.isfunction(member):
        return _signature(member.__get__(object()))
    return (
        _signature(getattr(cls, name)) if isinstance(member, classmethod | staticmethod) else None
    )


def _literal(default):
    plain = default is Parameter.empty or type(default) in (type(None), bool, int, float, str)
    return default if plain else ...


def _spell(signature):
    if signature is None:
        return ""
    bare = [
        each.replace(annotation=Parameter.empty, default=_literal(each.default))
        for each in signature.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")


def broken(module, line):
    """How the module no longer honours this line, or None."""
    spelling, *bases = line.split(" < ")
    path, bracket, parameters = spelling.partition("(")
    name, _, member = path.partition(".")
    if not hasattr(module, name):
        return None if member else "is gone"  # its class has a line of its own
    value = getattr(module, name)
    if member and not hasattr(value, member):
        present = getattr(inspect.getattr_static(value, member, None), "name", member)
        kept = not bracket and any(present in _members(cls) for cls in value.__mro__)
        return None if kept else "is gone"
    if member and not bracket:
        became_method = member not in _PROTOCOLS and _method_signature(value, member) is not None
        return "is now a method" if became_method else None
    if lost := set(bases) - {cls.__name__ for cls in getattr(value, "__mro__", ())}:
        return f"is no longer a {lost.pop()}"
    if not bracket:
        return None
    now = _method_signature(value, member) if member else _signature(value)
    then = inspect.signature(eval(f"lambda {parameters[:-1]}: None"))
    if now is None:
        return "cannot be called"
    return None if _accepts(now, then) else f"now takes {_spell(now)}"


def _accepts(now, then):
    """Whether each call that bound then binds now, and gives each value to the same parameter."""
    old = [each for each in then.parameters.values() if each.kind not in _GATHERING]
    kinds = {each.kind for each in now.parameters.values()}
    if not kinds >= {each.kind for each in then.parameters.values()} & set(_GATHERING):
        return False
    for given in (old, [each for each in old if each.default is Parameter.empty]):
        for kinds in (_POSITIONAL, _POSITIONAL[:1]):
            by_position = [each.name for each in given if each.kind in kinds]
            by_name = {each.name: each.name for each in given if each.kind not in kinds}
            try:
                bound = now.bind(*by_position, **by_name).arguments
            except TypeError:
                return False
            if any(value != name for name, value in bound.items() if isinstance(value, str)):
                return False
    return all(
        now.parameters[each.name].default == each.default
        for each in old
        if each.default not in (Parameter.empty, ...) and each.name in now.parameters
    )
