"""What holds of an expression whoever calls the code around it. Only the text can show that."""

import re
from collections.abc import Iterator

import libcst as cst

from pallint.checks.helpers.liveness import METADATA
from pallint.model.graph import Surroundings
from pallint.names.api_uses import PARTIALS, call_of, pallas_name, resolve
from pallint.names.bindings import Binding, ancestors, enclosing, scopes_of
from pallint.names.changes import changes_in
from pallint.source.site import Site
from pallint.source.walk import called_word, walk

_LITERALS = (cst.BaseNumber, cst.BaseString, cst.Lambda, cst.Ellipsis)
_CONTROL_FLOW = re.compile(r"jax\.lax\.(fori_loop|while_loop|scan|cond|switch)")
_GRID_INDICES = ("pl.program_id", "jax.lax.axis_index")
_COMMUTE_WITH_FLOOR = ("pl.ds", "jax.numpy.minimum", "jax.numpy.maximum", "jax.numpy.where")
_COMMUTE_ON_THE_LEFT = (cst.Subtract, cst.SubtractAssign, cst.Modulo, cst.ModuloAssign)
_EXPECTS_FAILURE = ("raises", "assertRaises")
_LONGEST_CHAIN = 16


def is_written_out(site: Site, depth: int = 0) -> bool:
    """Whether the text fixes what the expression is, so that no caller can make it another."""
    node = site.node
    if isinstance(node, _LITERALS) or resolve(site):
        return True
    if depth > _LONGEST_CHAIN:
        return False
    if type(node) is cst.Name:
        bindings = _bindings(site)
        if len(bindings) != 1 or is_rebound_from_within(site):
            return node.value in ("None", "True", "False")
        owner, value = bindings[0].site, bindings[0].value
        if value is None:
            return type(owner.chunk.parent(owner.node)) is cst.FunctionDef
        return is_written_out(owner.at(value), depth + 1)
    if type(node) is cst.Call:
        callee = site.at(node.func)
        if pallas_name(callee) or resolve(callee) in PARTIALS:
            return True
        parts = [node.func, *(argument.value for argument in node.args)] if resolve(callee) else []
    else:
        parts = _operands(node)
    return bool(parts) and all(is_written_out(site.at(part), depth + 1) for part in parts)


def comes_from_jax(site: Site, context: Surroundings, seen: frozenset[Site] = frozenset()) -> bool:
    """Whether the value depends on a ref or an index that JAX hands to the code."""
    node = site.node
    if site in seen or len(seen) > _LONGEST_CHAIN:
        return site in seen  # a variable that builds on itself is what it started as
    seen |= {site}

    def does(part: cst.CSTNode) -> bool:
        return comes_from_jax(site.at(part), context, seen)

    match node:
        case cst.Name():
            bindings = [] if is_rebound_from_within(site) else _bindings(site)
            return bool(bindings) and all(_binds_from_jax(one, context, seen) for one in bindings)
        case cst.Attribute():
            return node.attr.value not in METADATA and does(node.value)
        case cst.Subscript():
            return does(node.value)
        case cst.Tuple() | cst.List():
            return all(does(element.value) for element in node.elements)
        case cst.IfExp(body=cst.Name(), orelse=cst.Name()):
            return does(node.body) and does(node.orelse)
        case cst.Call():
            callee = site.at(node.func)
            name = pallas_name(callee) or resolve(callee)
            if name is None:
                return type(node.func) is cst.Attribute and does(node.func)
            is_jax = bool(pallas_name(callee)) or name.startswith("jax.")
            return name in _GRID_INDICES or (is_jax and any(does(a.value) for a in node.args))
    return any(map(does, _operands(node)))


def goes_to_pallas(site: Site) -> bool:
    """Whether nothing but Pallas ever reads the value of the expression."""
    return all(map(_is_argument_of_pallas, _readers(site)))


def can_be_floored_early(site: Site, depth: int = 0) -> bool:
    """Whether each use of the value ends in a `floor` or a `return`, by steps that commute with it.

    `floor(x - n)` is `floor(x) - n`, but `floor(n - x)` is not `n - floor(x)`.
    """

    def goes_on(reader: Site) -> bool:
        user = reader.parent
        if user is None or isinstance(user.node, cst.Return | cst.Lambda):
            return user is not None
        call = user.parent if type(user.node) is cst.Arg else None
        if call and type(call.node) is cst.Call:
            callee = call.at(call.node.func)
            name = pallas_name(callee) or resolve(callee)
            return name == "jax.numpy.floor" or (
                name in _COMMUTE_WITH_FLOOR and can_be_floored_early(call, depth + 1)
            )
        if not isinstance(node := user.node, cst.BinaryOperation | cst.AugAssign):
            return False
        left = node.target if isinstance(node, cst.AugAssign) else node.left
        commutes = isinstance(node.operator, cst.Add | cst.AddAssign) or (
            left is reader.node and isinstance(node.operator, _COMMUTE_ON_THE_LEFT)
        )
        return commutes and can_be_floored_early(user, depth + 1)

    if depth > _LONGEST_CHAIN:
        return False
    if type(site.node) is not cst.AugAssign:
        return all(map(goes_on, _readers(site)))
    later = [use for one in _bindings(site.at(site.node.target))[:1] for use in _uses(one)]
    return bool(later) and all(goes_on(reader) for use in later for reader in _readers(use))


def is_run_by_jax_alone(site: Site, context: Surroundings) -> bool:
    """Whether the code is part of the context's kernel or index map, and of nothing else."""
    roles = _roles(context)
    while function := _function_around(site):
        if not _is_called_by_jax_alone(function, context):
            return False
        if function in roles:
            return True
        site = function
    return False


def is_rebound_from_within(name: Site) -> bool:
    """Whether a `global` or a `nonlocal` statement may give the variable another value."""
    return name.text in changes_in(name.source.text).rebound


def uses_of(function: Site) -> list[Site]:
    """The expressions of its own file that stand for a `def` or a lambda."""
    node, scopes = function.node, scopes_of(function.chunk.tree)
    if not isinstance(node, cst.FunctionDef):
        return [function]
    name, owner = node.name.value, enclosing(function, cst.ClassDef, cst.FunctionDef)
    if owner and type(owner.node) is cst.ClassDef:
        return [
            Site(part, chunk)
            for chunk in scopes.tree.chunks
            if f".{name}" in chunk.text
            for part in walk(chunk.module)
            if type(part) is cst.Attribute and part.attr.value == name
        ]
    bindings = scopes.lookup(function, name)
    return _uses(bindings[0]) if bindings else []


def expected_failures(site: Site) -> set[bool]:
    """For the ways to the code in its own file: whether they lead through `pytest.raises`."""
    found, ways = set(), [site]
    for way in ways:  # grows as callers are found
        if _is_expected_to_fail(way):
            found.add(True)
        elif function := enclosing(way, cst.FunctionDef):
            ways += [use for use in uses_of(function) or [function] if use not in ways]
        else:
            found.add(False)
    return found


def _is_expected_to_fail(site: Site) -> bool:
    """Under `with pytest.raises(...)`, or as an argument of such a call."""
    return any(
        called_word(call).startswith(_EXPECTS_FAILURE)
        for _, node in ancestors(site)
        for call in ([each.item for each in node.items] if type(node) is cst.With else [node])
    )


def _has_pallas_decorator(function: Site) -> bool:
    """Such a `def` is handed to Pallas at once, and its name means something else afterwards."""
    decorators = function.node.decorators if type(function.node) is cst.FunctionDef else []
    return bool(decorators) and _calls_pallas(function.at(decorators[-1].decorator))


def _bindings(name: Site) -> list[Binding]:
    return scopes_of(name.chunk.tree).lookup(name, name.text)


def _uses(variable: Binding) -> list[Site]:
    references = scopes_of(variable.site.chunk.tree).references(variable)
    return [use for use in references if all(use != one.site for one in _bindings(use))]


def _operands(node: cst.CSTNode) -> list[cst.BaseExpression]:
    match node:
        case cst.BinaryOperation():
            return [node.left, node.right]
        case cst.UnaryOperation():
            return [node.expression]
        case cst.Comparison() if not isinstance(node.comparisons[0].operator, cst.Is | cst.IsNot):
            return [node.left, *(each.comparator for each in node.comparisons)]
    return []


def _binds_from_jax(binding: Binding, context: Surroundings, seen: frozenset[Site]) -> bool:
    site = binding.site
    parameter = site.chunk.parent(site.node)
    if type(parameter) is cst.Param:
        function = _function_around(site)
        assert function is not None
        is_open = not parameter.default and not _is_bound_by_partial(parameter, function)
        return is_open and _is_called_by_jax_alone(function, context)
    statement = enclosing(site, cst.Assign, cst.AnnAssign, cst.AugAssign, cst.For, cst.CompFor)
    node = statement.node if statement else None
    source = getattr(node, "iter", None) or getattr(node, "value", None)
    if type(node) is cst.AugAssign:
        return True  # the variable's other bindings decide
    return source is not None and comes_from_jax(site.at(source), context, seen)


def _is_bound_by_partial(parameter: cst.Param, function: Site) -> bool:
    assert isinstance(function.node, cst.FunctionDef | cst.Lambda)
    declared = function.node.params
    positional = [*declared.posonly_params, *declared.params]
    is_positional = parameter in positional
    return any(
        call.keyword(parameter.name.value)
        or (is_positional and call.positional(positional.index(parameter)))
        or any(one.star == ("*" if is_positional else "**") for one in call.arguments)
        for call in map(call_of, uses_of(function))
        if call and call.is_partial
    )


def _roles(context: Surroundings) -> list[Site]:
    functions = [launch.kernel for launch in context.launch.lineage] if context.launch else []
    functions += [context.index_map.function] if context.index_map else []
    return [function.site for function in functions if function]


def _function_around(site: Site) -> Site | None:
    return enclosing(site, cst.FunctionDef, cst.Lambda)


def _is_called_by_jax_alone(function: Site, context: Surroundings) -> bool:
    if _has_pallas_decorator(function):
        return True
    has_role, node = function in _roles(context), function.node
    if not has_role and _function_around(function) is None:
        return False  # any module may call it
    uses = uses_of(function)
    if type(node) is cst.Lambda and (variables := _variables(function)):
        uses = [use for one in variables for use in _uses(one)]
    readers = [reader for use in uses for reader in _readers(use)]
    if has_role and len(readers) == 1 and call_of(readers[0]) is None:
        return True  # the one way out of this file is the way that led to JAX
    return all(map(_is_argument_of_pallas, readers))


def _variables(value: Site) -> list[Binding]:
    """Those that the expression is assigned to. Empty if any target is not a plain name."""
    statement = value.chunk.parent(value.node)
    targets = [statement.target] if type(statement) is cst.AnnAssign else []
    targets += [each.target for each in statement.targets] if type(statement) is cst.Assign else []
    if any(type(target) is not cst.Name for target in targets):
        return []
    return [binding for target in targets for binding in _bindings(value.at(target))[:1]]


def _readers(value: Site, depth: int = 0) -> Iterator[Site]:
    """Where a value ends up, after the displays, partials and local variables that pass it on."""
    parent, call, variables = value.parent, call_of(value), _variables(value)
    if parent is None or depth > _LONGEST_CHAIN:
        yield value
    elif isinstance(parent.node, cst.Element | cst.Tuple | cst.List) or (
        type(parent.node) is cst.IfExp and parent.node.test is not value.node
    ):
        yield from _readers(parent, depth + 1)
    elif call and call.is_partial:
        yield from _readers(call.site, depth + 1)
    elif variables and _is_local(value):
        for variable in variables:
            for use in _uses(variable):
                yield from _readers(use, depth + 1)
    else:
        yield value


def _is_local(site: Site) -> bool:
    scopes = (node for _, node in ancestors(site) if type(node) in (cst.FunctionDef, cst.ClassDef))
    names = [variable.site for variable in _variables(site)]
    return type(next(scopes, None)) is cst.FunctionDef and not any(
        map(is_rebound_from_within, names)
    )


def _is_argument_of_pallas(value: Site) -> bool:
    argument = value.parent
    call = argument.parent if argument and type(argument.node) is cst.Arg else None
    return call is not None and _calls_pallas(call)


def _calls_pallas(site: Site) -> bool:
    """Also for `pl.when(c)(f)`, for a partial of Pallas's, and for the traced control flow."""
    while type(node := site.node) is cst.Call:
        is_partial = resolve(site.at(node.func)) in PARTIALS and node.args
        site = site.at(node.args[0].value if is_partial else node.func)
    return bool(pallas_name(site) or _CONTROL_FLOW.fullmatch(resolve(site) or ""))
