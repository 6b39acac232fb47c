"""Matches the arguments of a call with the parameters of a function."""

from typing import NamedTuple

import libcst as cst

from pallint.model.definitions import positional_parameters
from pallint.model.escape import escape
from pallint.model.graph import ArityMismatch, Function
from pallint.model.values import Arguments, Dict, Partial, Seq, Unknown, Value


def prepend(bound: Arguments, given: Arguments) -> Arguments:
    """The arguments that a partial passes on."""
    if bound.more_positional:
        for item in given.positional:
            escape(item.value)
    return Arguments(
        bound.positional if bound.more_positional else bound.positional + given.positional,
        bound.keywords | given.keywords,
        bound.more_positional or given.more_positional,
        bound.more_keywords or given.more_keywords,
    )


class Signature(NamedTuple):
    """A function, with what the partials around it have bound."""

    function: Function
    bound: Arguments

    @property
    def open_parameters(self) -> list[cst.Param]:
        """The positional parameters that a caller can still fill."""
        parameters = positional_parameters(self.function)[len(self.bound.positional) :]
        taken = [at for at, one in enumerate(parameters) if one.name.value in self.bound.keywords]
        return parameters[: taken[0]] if taken else parameters

    @property
    def is_variadic(self) -> bool:
        return isinstance(self.function.node.params.star_arg, cst.Param)

    @property
    def fixed_count(self) -> int | None:
        """The number of positional arguments that it takes, if there is only one such number."""
        parameters = self.open_parameters
        flexible = self.is_variadic or any(one.default for one in parameters)
        return None if flexible or not self.bound.exact else len(parameters)

    def mismatch(self, count: int, keywords: frozenset[str] = frozenset()) -> ArityMismatch | None:
        """Why it cannot be called with `count` positional arguments and `keywords`."""
        if self.bound.more_positional:
            return None
        parameters = positional_parameters(self.function)[len(self.bound.positional) :]
        names = [one.name.value for one in parameters]
        named = keywords | self.bound.keywords.keys()
        required = [one for one in parameters if not one.default and one.name.value not in named]
        fewest = parameters.index(required[-1]) + 1 if required else 0
        most = None if self.is_variadic else len(parameters)
        twice = next((name for name in names[:count] if name in named), None)
        too_few = count < fewest and not self.bound.more_keywords
        if twice or too_few or (most is not None and count > most):
            return ArityMismatch(fewest, most, count, twice)
        return None


def signature_of(callee: Value | None) -> Signature | None:
    if type(callee) is Function and not callee.is_exposed:
        return Signature(callee, Arguments())
    if type(callee) is Partial and (inner := signature_of(callee.function)):
        return Signature(inner.function, prepend(inner.bound, callee.bound))
    return None


def bind(function: Function, arguments: Arguments) -> dict[str, Value]:
    """The value of each parameter. What cannot be matched is unknown."""
    declared = function.node.params
    positional = positional_parameters(function)
    keywords = dict(arguments.keywords)
    values = {
        parameter.name.value: item.value
        for parameter, item in zip(positional, arguments.positional, strict=False)
    }
    for parameter in (*positional[len(values) :], *declared.kwonly_params):
        name = parameter.name.value
        may_be_given = arguments.more_keywords or (
            arguments.more_positional and parameter in positional
        )
        if name in keywords:
            values[name] = keywords.pop(name).value
        else:
            values[name] = (None if may_be_given else function.defaults.get(name)) or Unknown()
    extra = arguments.positional[len(positional) :]
    if type(declared.star_arg) is cst.Param:
        values[declared.star_arg.name.value] = Seq(extra, exact=not arguments.more_positional)
        extra = []
    if declared.star_kwarg:
        entries = Dict(dict(keywords.items()), not arguments.more_keywords)
        values[declared.star_kwarg.name.value], keywords = entries, {}
    for item in (*extra, *keywords.values()):
        escape(item.value)
    return values
