"""The semantic model of one module, which the checks query."""

from dataclasses import dataclass

from pallint.source.syntax import SyntaxTree, parse
from pallint.source.text import Source
from pallint.target import Target


@dataclass
class Model:
    tree: SyntaxTree
    target: Target
    dependencies: tuple[str, ...] = ()


def build_model(source: Source, target: Target) -> Model:
    """Raises SourceError if `source` is not Python."""
    return Model(parse(source), target)
