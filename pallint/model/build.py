"""Builds the model of one source."""

import importlib
import pkgutil
from functools import cache

from pallint.model import evaluate, library
from pallint.model.evaluate.functions import finish
from pallint.model.evaluate.machine import Machine
from pallint.model.evaluate.modules import load_module
from pallint.model.events import Context
from pallint.model.model import Model
from pallint.model.project import module_of
from pallint.model.roots import functions_in, run_root
from pallint.source.syntax import SyntaxTree, parse
from pallint.source.text import Source, SourceError
from pallint.target import Target


@cache
def _register_handlers() -> None:
    for package in (evaluate, library):
        for info in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(info.name)


def build_model(source: Source, target: Target) -> Model:
    """Raises SourceError if `source` is not Python."""
    _register_handlers()
    try:
        model = _evaluate(SyntaxTree(source), target)
        model.tree.validate()  # last, so that what libcst has parsed is not parsed again
    except SourceError:
        model = _evaluate(parse(source, whole=True), target)
    return model


def _evaluate(tree: SyntaxTree, target: Target) -> Model:
    model, main = Model(tree, target), module_of(tree, is_main=True)
    machine = Machine(model, main)
    frame = load_module(machine, main)
    finish(machine)
    for chunk in machine.relevant:
        with machine.inside(frame, chunk, Context()):
            for function, bound in functions_in(machine, chunk):
                run_root(machine, function, bound)
            finish(machine)
    model.dependencies = machine.project.dependencies
    return model
