"""Finds the backward kernel behind a clash of dtypes, which JAX meets only in later code."""

import ast
import re
from collections.abc import Iterator

from pallint.trace.files import Code, File, Function, callee

_CLASH = re.compile(r"same dtypes, got (\w+), (\w+)|Custom VJP (?:bwd )?rule.*type", re.S)


def fixed_gradient_dtypes(error: str, file: File) -> Iterator[Code]:
    """Yields the dtypes of an error that a `custom_vjp`'s backward rule gives an output by name."""
    if not _CLASH.search(error):
        return
    functions = {node.name: node for node in file.parents if isinstance(node, Function)}
    rules = (call.args[1:2] for call in file.calls if callee(call) == "defvjp")
    reached = [
        functions[name] for each in rules for name in map(ast.unparse, each) if name in functions
    ]
    for function in reached:
        calls = [node for node in ast.walk(function) if isinstance(node, ast.Call)]
        names = dict.fromkeys(map(callee, calls))
        reached += [functions[n] for n in names if n in functions and functions[n] not in reached]
        for call in calls if "astype" not in names else ():
            dtypes = [
                *call.args[1:2],
                *(each.value for each in call.keywords if each.arg == "dtype"),
            ]
            for dtype in dtypes if callee(call) == "ShapeDtypeStruct" else ():
                if re.search(rf"\b{re.escape(getattr(dtype, 'attr', '?'))}\b", error):
                    yield Code(file, dtype)
