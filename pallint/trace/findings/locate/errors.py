"""The places that belong to an error. JAX names the last of them at best; a page lists the rest."""

import ast
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from pallint.findings import Related
from pallint.trace.files import Code, Function, callee, names_in, own_nodes
from pallint.trace.findings.api_errors import unexpected_keyword
from pallint.trace.findings.diagnose import miscalled_function
from pallint.trace.findings.locate import in_kernel
from pallint.trace.findings.locate.anchors import Locator, results_of
from pallint.trace.findings.locate.names import MOST_OF_A_KIND, partials_of, set_here
from pallint.trace.findings.wording import detail
from pallint.worker.entry_syntax import dtype_named
from pallint.worker.protocol import Context, Failure, Location, Part, Positional
from pallint.worker.sizes import size_text

_ORDINARY_DTYPES = (None, "float32", "int32", "bool", "key")
_BYTES = re.compile(r"\b(\d+(?:\.\d+)?)(?:([KMG])i?B?\b|(?<=\d{5})\b)")
_TRACED_ARGUMENT = re.compile(r"JitTracer|DynamicJaxprTracer|for jit\b|captures constants")
_SHAPE = re.compile(r"\(([\d, ]+)\)")
_VMEM = "vmem|default|^$"
_SMALL_SHARE = 1 / 8  # of what a kernel needs; a smaller buffer is not worth shrinking


class ErrorPlaces:
    def __init__(self, locator: Locator, failure: Failure, context: Context) -> None:
        self._locator, self._failure, self._context = locator, failure, context
        self._files, self._names = locator.files, locator.names
        self._kernel = locator.code_of(context.kernel) if context.kernel else []
        self._failing = [code for at in failure.trail[:1] for code in locator.code_of(at)]

    def find(self, words: Sequence[str]) -> tuple[list[Related], list[Related]]:
        """The places to blame, the likeliest first, and those that only help to mend it."""
        keywords = [word[:-1] for word in words if word.endswith("=")]
        blamed = [*self._keyword(), *([] if "operation" in words else self._operation())]
        blamed += self._called_function()
        for word in words:
            if word in _CULPRITS:
                blamed += _CULPRITS[word](self)
            elif word.endswith("()"):
                blamed += self._call(word[:-2])
            elif word[:-1] in keywords[:1]:
                blamed += self._arguments(keywords)
        blamed += [Related(label, self._files.place(at)) for label, at in self._failure.related]
        hints = [note for word in words if word in _HINTS for note in _HINTS[word](self)]
        return blamed, [*hints, *self._jit()]

    def has(self, word: str) -> bool:
        return any(_CULPRITS[word](self))

    def _keyword(self) -> list[Related]:
        calls = self._failing or self._locator.code_of(self._context.site)
        return [note for call in calls for note in keyword_at_fault(self._failure, call)]

    def _operation(self) -> list[Related]:
        operands = self._failure.operation.partition("(")[2].removesuffix(")")
        label = f"with {operands}" if operands else "it fails here"
        return [Related(label, self._files.place(at)) for at in self._failure.trail[:1]]

    def _called_function(self) -> Iterator[Related]:
        """The function that JAX was calling: an index map, or the body of a loop or the like."""
        failure, name = self._failure, miscalled_function(self._failure)
        for function in self._locator.code_of(failure.index_map) if failure.index_map else ():
            yield from [function.note("the index map")] if name else self._indices(function)
        for code in self._failing:
            if code.node in getattr(code.parent, "decorator_list", ()):
                yield code.at(code.parent).note("the function")
                results = () if name else results_of(code.at(code.parent))
                yield from (each.note("it returns this") for each in results)
            elif name:
                named = (n for n in code.file.parents if isinstance(n, Function) and n.name == name)
                yield from (f.note(f"`{name}` is defined here") for f in code.nearest(named)[:1])

    def _indices(self, index_map: Code) -> Iterator[Related]:
        position = re.search(r"Output\[(\d+)\]", self._failure.text)
        for result in results_of(index_map):
            items = getattr(result.node, "elts", [])[int(position[1]) :] if position else []
            yield result.at([*items, result.node][0]).note("the index map returns this")

    def _float_map(self) -> Iterator[Related]:
        for part in self._parts("float map")[: self._failure.index_map is None]:
            for function in self._locator.code_of(part.location):
                yield from self._indices(function)

    def _arguments(self, keywords: Sequence[str]) -> Iterator[Related]:
        """Those that the error names, if it names any."""
        squeezed = re.sub("[_ ]", "", self._failure.text.lower())
        given = self._locator.arguments(self._context.site)
        present = [name for name in keywords if name in given]
        named = [name for name in present if name.replace("_", "") in squeezed]
        for name in (named or present)[:MOST_OF_A_KIND]:
            value = given[name]
            whole = value.at(value.parent) if isinstance(value.parent, ast.keyword) else value
            yield whole.note(f"`{name}` is given here")
            yield from self._locator.sources(value)

    def _named_arguments(self) -> Iterator[Related]:
        """A keyword without an underscore may be a plain word in the error."""
        failure = self._failure
        said = failure.traceback if failure.text == "AssertionError: " else failure.text
        given = self._locator.arguments(self._context.site)
        return self._arguments([name for name in given if "_" in name and name in said])

    def _call(self, name: str) -> Iterator[Related]:
        for near in self._failing or self._locator.code_of(self._context.site):
            calls = near.nearest(each for each in near.file.calls if callee(each) == name)
            yield from (call.note(f"`{name}` is called here") for call in calls[:1])

    def _parts(self, *kinds: str) -> list[Part]:
        return [part for kind in kinds for part in self._context.parts if part.kind == kind]

    def _marked(self, parts: Iterable[Part], with_bytes: bool = False) -> list[Related]:
        notes: dict[Location, Related] = {}
        for part in parts:
            label = f"this {part.kind} has shape {part.shape}" if part.shape else f"the {part.kind}"
            label += f", {size_text(part.size)}" * bool(with_bytes and part.size)
            notes.setdefault(part.location, Related(label, self._files.place(part.location)))
        return list(notes.values())[:MOST_OF_A_KIND]

    def _empty_block(self) -> Iterator[Related]:
        """Where a size of 0 is computed, unless an operand is empty too."""
        if re.search(r"[\[,]0[\],]", "".join(self._context.operands)):
            return
        for part in [each for each in self._parts("block") if 0 in each.shape][:1]:
            shapes = map(
                self._names.seen_through, self._locator.code_of(Positional(part.location, 0))
            )
            for shape in shapes:
                sizes = [e for e in getattr(shape.node, "elts", ()) if ast.unparse(e) != "None"]
                for size in sizes[part.shape.index(0) :][:1]:
                    yield self._names.seen_through(shape.at(size)).note("this is 0")
            yield from self._marked([part])

    def misfit(self) -> tuple[Related, str] | None:
        """Returns the one block with a size that the other operand lacks, and a remedy."""
        shapes = [re.findall(r"\d+", each)[::-1] for each in _SHAPE.findall(self._failure.text)[:2]]
        pairs = zip(*shapes, strict=False) if shapes[1:] and self._failing else ()
        odd = [(int(a), int(b)) for a, b in pairs if a != b and "1" not in (a, b)]
        parts = {part.location: part for part in self._buffer_parts()}.values()
        having = [(n, [p for p in parts if n in p.shape]) for each in odd for n in each]
        match sorted(having, key=lambda pair: len(pair[1])):
            case [(rare, [part]), (common, [_, _, *_])]:
                help = f"Change the {rare} in this {part.kind}'s shape to {common}"
                stepping = ", and return the index of any loop that steps along it from the map"
                return self._marked([part])[0], f"{help}{stepping * (part.kind == 'block')}."
        return None

    def _buffer_parts(self) -> list[Part]:
        return [
            p for p in self._parts("block", "scratch") if not re.search("any|hbm", p.memory, re.I)
        ]

    def _is_quoted(self, part: Part) -> bool:
        """Whether the error holds its shape, as `(8, 128)` or as `[8,128]`."""
        text = (detail(self._failure.text) + self._failure.operation).replace(" ", "")
        return ",".join(map(str, part.shape)) in re.findall(r"[(\[](\d[\d,]*?),?[)\]]", text)

    def _transforms(self, *kinds: str) -> list[Related]:
        return self._marked(sorted(self._parts(*kinds), key=lambda p: not self._is_quoted(p)))

    def _buffers(self) -> list[Related]:
        """A value has the shape of its block. Scratch is to blame only where it is accessed."""
        is_on_values = self._failure.operation and not in_kernel.indexes_a_ref(self._failing)
        parts = [p for p in self._buffer_parts() if p.kind == "block" or not is_on_values]
        return self._marked(filter(self._is_quoted, parts if self._failing else ()))

    def _memory(self, space: str) -> list[Related]:
        """The buffers that make up much of the need, which is the largest figure in the error."""
        figures = _BYTES.findall(detail(self._failure.text))
        need = max((float(n) * 1024 ** " KMG".index(unit or " ") for n, unit in figures), default=0)
        buffers = [p for p in self._parts("block", "scratch") if re.search(space, p.memory, re.I)]
        buffers.sort(key=_bytes, reverse=True)
        least = max(need, *map(_bytes, buffers), 1) * _SMALL_SHARE
        return self._marked((part for part in buffers if _bytes(part) >= least), with_bytes=True)

    def _compiler_parameters(self) -> list[Related]:
        parts = () if self._failure.trail else self._parts("params")
        return [Related("the compiler's parameters", self._files.place(p.location)) for p in parts]

    def _signature(self) -> list[Related]:
        return [each.note("the kernel") for each in self._kernel]

    def _in_kernel(self, find: Callable[[Code], Iterable[Related]]) -> list[Related]:
        return [note for kernel in self._kernel for note in find(kernel)]

    def _values(self) -> list[Related]:
        return set_here(
            each for code in self._failing for each in self._names.assignments(code.with_store)
        )

    def _parameters(self) -> Iterator[Related]:
        """Refs are passed by position, so a misused one may be another than its name says."""
        frames = [code for at in self._failure.trail for code in self._locator.code_of(at)]
        for kernel in self._kernel:
            inside = (code for code in frames if kernel.holds(code))
            used = {name.id for code in inside for name in names_in(code.with_store.node)}
            parameters = (node for node in own_nodes(kernel.node) if isinstance(node, ast.arg))
            for number, each in enumerate(parameters, 1):
                if each.arg in used:
                    yield kernel.at(each).note(f"`{each.arg}` is parameter {number}")
            for call in partials_of(kernel) if used else ():
                if getattr(call.node, "args", ())[1:]:
                    yield call.note("this fills the first parameters")

    def _operands(self) -> Iterator[Related]:
        for at in dict.fromkeys(self._context.callers[:2]):
            for call in self._locator.code_of(at):
                if getattr(call.parent, "func", None) is call.node:
                    call = call.at(call.parent)
                operands = [call.at(each) for each in getattr(call.node, "args", ())]
                yield from (first.note("the operands") for first in operands[:1])
                yield from set_here(a for each in operands for a in self._names.assignments(each))

    def _whole_operands(self) -> Iterable[Related]:
        """An operand without a spec is its own block."""
        return () if self._parts("block") else self._operands()

    def _dtypes(self) -> list[Related]:
        """Where the user asks for an unusual dtype that the error is about, the nearest first."""
        text = f"{detail(self._failure.text)} {self._failure.operation}".lower()
        dtypes = set(map(dtype_named, re.findall(r"(?:\b|(?<=\dx))[a-z]+\d\w*", text)))
        labels = {name: f"{name} is chosen here" for name in dtypes - set(_ORDINARY_DTYPES)}
        if "64-bit" in text or any(str(name).endswith("64") for name in dtypes):
            labels["jax_enable_x64"] = "this makes literals 64 bits wide"
        frames = [*self._failure.trail[:1], self._context.site, *self._context.callers]
        innermost = {at.filename: at for at in reversed(frames)}
        found = []
        for near in (c for at in innermost.values() if labels for c in self._locator.code_of(at)):
            mentions = near.nearest(n for n in near.file.parents if _word_of(n) in labels)
            found += [each.note(labels[_word_of(each.node)]) for each in mentions[:MOST_OF_A_KIND]]
        return found

    def _jit(self) -> Iterator[Related]:
        """The `jit` that makes a tracer of an argument which the launch needs as a Python value."""
        if self._failure.stage == "trace" and _TRACED_ARGUMENT.search(self._failure.text):
            frames = (c for at in self._context.callers for c in self._locator.code_of(at))
            for code in frames:
                for scope in code.file.scopes(code.node):
                    for each in getattr(scope, "decorator_list", ()):
                        if re.search(r"\bjit\b", ast.unparse(each)):
                            yield code.at(each).note("this traces all but the static arguments")


_Finder = Callable[[ErrorPlaces], Iterable[Related]]
_CULPRITS: dict[str, _Finder] = {
    "operation": ErrorPlaces._operation,
    "kernel": ErrorPlaces._signature,
    "result": lambda e: e._in_kernel(in_kernel.results),
    "captures": lambda e: e._in_kernel(in_kernel.captures),
    "leak": lambda e: [] if e._failing else e._in_kernel(in_kernel.leaks),
    "write": lambda e: e._in_kernel(lambda kernel: in_kernel.writes(kernel, e._failure.text)),
    "called body": lambda e: in_kernel.called_bodies(e._failing),
    "float map": ErrorPlaces._float_map,
    "named arguments": ErrorPlaces._named_arguments,
    "compiler parameters": ErrorPlaces._compiler_parameters,
    "empty block": ErrorPlaces._empty_block,
    "buffers": ErrorPlaces._buffers,
    "tiling": lambda e: e._transforms("long tiling", "tiling"),
    "swizzle": lambda e: e._transforms("swizzle"),
    "transforms": lambda e: e._transforms("swizzle", "tiling"),
    "vmem": lambda e: e._memory(_VMEM),
    "smem": lambda e: e._memory("smem" if e._context.backend == "tpu" else "smem|default|^$"),
    "tmem": lambda e: e._marked(p for p in e._parts("scratch") if "tmem" in p.memory.lower()),
}
_HINTS: dict[str, _Finder] = {
    "values": ErrorPlaces._values,
    "parameters": ErrorPlaces._parameters,
    "operands": ErrorPlaces._operands,
    "whole operands": ErrorPlaces._whole_operands,
    "temporaries": lambda e: [] if e._memory(_VMEM) else e._signature(),
    "dtypes": ErrorPlaces._dtypes,
}
WORDS = frozenset({*_CULPRITS, *_HINTS, "sizes"})


def keyword_at_fault(failure: Failure, call: Code) -> list[Related]:
    name = unexpected_keyword(failure.text)
    keywords = getattr(call.node, "keywords", ()) if name else ()
    return [call.at(each).note("this keyword") for each in keywords if each.arg == name]


def _bytes(part: Part) -> int:
    """Blocks are held twice, so that the next one can load while this one is used."""
    return (part.size or math.prod(part.shape or [0])) * (2 if part.kind == "block" else 1)


def _word_of(node: ast.AST) -> str | None:
    match node:
        case ast.Attribute(_, word) | ast.Constant(str(word)):
            return word
    return None
