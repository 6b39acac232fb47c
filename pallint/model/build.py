"""Builds the model of one source."""

import importlib
import pkgutil
from collections.abc import Set
from functools import cache

from pallint.model import evaluate, library
from pallint.model.evaluate.functions import finish
from pallint.model.evaluate.machine import Machine
from pallint.model.evaluate.modules import load_module
from pallint.model.graph import Surroundings
from pallint.model.model import Model
from pallint.model.roots import functions_in, run_root
from pallint.source.syntax import SyntaxTree
from pallint.source.text import Source, SourceError
from pallint.target import Target


@cache
def _register_handlers() -> None:
    for package in (evaluate, library):
        for info in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(info.name)


def build_model(source: Source, target: Target, calls: Set[str] = frozenset()) -> Model:
    """Of the launches and the kernels, and of any other code that makes one of `calls`.

    Raises SourceError if `source` is not Python.
    """
    try:
        tree = SyntaxTree(source)
        return _evaluate(Model(tree, target), tree, calls)
    except SourceError:
        tree = SyntaxTree(source, whole=True)
        return _evaluate(Model(tree, target), tree, calls)


def sketch_model(source: Source, target: Target, calls: Set[str] = frozenset()) -> Model:
    """The same model, sooner, but its sites have no position. Only its own `tree` is exact."""
    return _evaluate(Model(SyntaxTree(source), target), SyntaxTree(source, is_sketch=True), calls)


def _evaluate(model: Model, tree: SyntaxTree, calls: Set[str]) -> Model:
    _register_handlers()
    machine = Machine(model, tree, calls)
    frame = load_module(machine, machine.frame.module)
    finish(machine)
    for chunk in machine.reach.chunks:
        with machine.inside(frame, chunk, Surroundings()):
            for function, bound in functions_in(machine, chunk):
                run_root(machine, function, bound)
            finish(machine)
    tree.validate()  # last, so that what has been parsed is not parsed again
    model.dependencies = machine.project.dependencies
    return model
