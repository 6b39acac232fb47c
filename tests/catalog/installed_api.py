"""The public Pallas names and signatures of the installed jax."""

import enum
import importlib
import importlib.util
import inspect
import warnings

from pallint.catalog.pallas import MODULES, qualified_name

MISSING = object()
NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def fetch(name):
    """The object behind a name such as `pltpu.ANY`, or MISSING, and whether asking warned."""
    first, *rest = qualified_name(name).split(".")
    found, path = importlib.import_module(first), first
    is_listed = False  # JAX warns about a module's deprecated name only once
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for part in rest:
            path += f".{part}"
            is_listed |= part in getattr(found, "_deprecations", ())
            is_package = hasattr(found, "__path__")
            found = getattr(found, part, MISSING)
            if found is MISSING and is_package and importlib.util.find_spec(path):
                found = importlib.import_module(path)
    return found, is_listed or any("deprecated" in str(warning.message) for warning in caught)


def names():
    """Every public name, with the members of enums."""
    found = {}
    for short in MODULES:
        module, _ = fetch(short)
        for attribute in {*getattr(module, "__dict__", ()), *getattr(module, "_deprecations", ())}:
            value, _ = fetch(name := f"{short}.{attribute}")
            if attribute.startswith("_") or value is MISSING or inspect.ismodule(value):
                continue
            found[name] = value
            if isinstance(value, enum.EnumMeta):
                found |= {f"{name}.{key}": member for key, member in value.__members__.items()}
    return found


def keywords(name, value):
    """The keywords that a call may pass; None if it takes any, or is no plain callable."""
    if isinstance(value, enum.EnumMeta) or name.count(".") > 1:
        return None
    if isinstance(value, enum.Enum):  # `inspect` would report the signature of its class
        value = getattr(value, "__call__", None)  # noqa: B004
    try:
        parameters = list(inspect.signature(value).parameters.values())
    except (TypeError, ValueError):
        return None
    named = [parameter.name for parameter in parameters if parameter.kind in NAMED]
    if name == "plgpu.kernel":  # it hands its other keywords to the mesh
        return list(dict.fromkeys(named + keywords("plgpu.Mesh", fetch("plgpu.Mesh")[0])))
    return None if any(p.kind is p.VAR_KEYWORD for p in parameters) else named
