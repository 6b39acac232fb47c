"""What the parts of the worker hand to one another, and in the end to pallint."""

import json
import os
import re
import signal
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal, TypedDict, get_args

Stage = Literal["trace", "lower", "compile", "prove", "simulate", "program"]
Work = Literal["prove", "simulate"]
Point = tuple[int, ...]  # a variant of a sweep: its place along each `for` clause

OLDEST_TRACED_JAX = (0, 7, 2)
# jax and libtpu read these as they load: no accelerator, no cuDNN, no query to a metadata server.
ENVIRONMENT = {
    "JAX_PLATFORMS": "cpu",
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1",
    "TPU_SKIP_MDS_QUERY": "1",
    "OPENBLAS_NUM_THREADS": "1",  # on a block's product, its threads cost up to 15 times the time
}
# It makes a worker write down where it is, and end. A program may have its own use for SIGTERM.
STACK_SIGNAL = getattr(signal, "SIGVTALRM", signal.SIGTERM)
WRITE_CAUSE = "write"  # of `trace-failed`: the code was about to change a file that must be kept
_LONGEST_TEXT = 6000

ChipFacts = dict[str, Any]  # the chip's table in rules/chips.toml, with its "name" and "family"


@dataclass(frozen=True)
class Location:
    """As in a code object: rows count from 1, columns are UTF-8 offsets from 0, if known."""

    filename: str
    row: int
    end_row: int | None = None
    column: int | None = None
    end_column: int | None = None


@dataclass(frozen=True)
class Argument:
    """What was passed to a launcher or to `emit_pipeline`, under one of these keywords."""

    call: Location  # the launch's site, or the line that runs the pipeline
    keywords: tuple[str, ...]
    item: int | None = None  # of a list of specs or scratch; None for all of it


@dataclass(frozen=True)
class Positional:
    """A positional argument of the call at this place, such as a bound of a loop."""

    call: Location
    position: int


@dataclass(frozen=True)
class Returned:
    """What the function that starts on this line returns. A lambda is shown whole."""

    function: Location


@dataclass(frozen=True)
class Parameter:
    """A parameter of the function that starts on this line."""

    function: Location
    name: str


@dataclass(frozen=True)
class Rebinding:
    """The assignments, if any, that give such a parameter's name another value."""

    function: Location
    name: str


@dataclass(frozen=True)
class Named:
    """The assignments that give the refs of the access at this place their names."""

    access: Location


# The worker names a place by what it is. Only pallint reads source to find where that stands.
Anchor = Location | Argument | Positional | Returned | Parameter | Rebinding | Named


@dataclass(frozen=True)
class TimelineEntry:
    """One thing that an actor did on the way to a race or a deadlock."""

    actor: str
    action: str
    location: Location | None
    is_culprit: bool = False
    is_missing: bool = False  # it does not happen, and would prevent the race


@dataclass(frozen=True)
class Problem:
    """A mistake whose rule the worker knows."""

    rule: str
    message: str  # one sentence, without the step, the device and the sizes
    # With their labels. The first that can be found is the finding's place, or else the launch is.
    places: tuple[tuple[str, Anchor], ...] = ()
    evidence: Literal["traced", "compiled", "simulated"] = "traced"
    is_certain: bool = True  # a warning otherwise
    cause: str | None = None  # which of the causes on the rule's page
    hangs: bool = False  # the launch never ends
    timeline: tuple[TimelineEntry, ...] = ()
    is_proved: bool = False  # by one of the proofs, which tell its consequences with it
    # It does no harm unless the caller uses the holes that it leaves in these results.
    results: tuple[int, ...] = ()
    is_padding: bool = False  # nor unless it also mixes them with valid elements
    is_workspace: bool = False  # nor, of an output that serves as scratch, unless it reads them
    # Nor if the caller slices this end off an operand: its position, an axis, and the length.
    tail: tuple[int, ...] = ()
    label: str = ""  # those facts, for the finding's own line
    help: str | None = None  # a remedy that they single out, in place of the page's
    notes: tuple[str, ...] = ()

    @property
    def may_be_harmless(self) -> bool:
        """Whether it takes the caller's code to show a mistake, and not to excuse one."""
        return self.is_padding or self.is_workspace

    @property
    def location(self) -> Location | None:
        return next((at for _, at in self.places if isinstance(at, Location)), None)


@dataclass
class CapturedLaunch:
    """One `pallas_call` or `mpmd_map` equation, traced for one chip."""

    primitive: Any
    params: dict[str, Any]
    in_avals: list[Any]
    backend: str  # "tpu", "triton" or "mosaic-gpu"
    chip: ChipFacts
    location: Location
    values: list[Any] = field(default_factory=list)  # per operand: a NumPy array, or None
    mesh: Any = None  # of the enclosing shard_map
    repeats_an_operand: bool = False  # so each of its specs may read just a part
    # Under `shard_map`: `values` for each device, by its row-major number in the mesh.
    # `values` then holds those that all devices share.
    shard_values: dict[int, list[Any]] = field(default_factory=dict)
    previous: "CapturedLaunch | None" = None  # the last one to run with the same `collective_id`
    # Why an operand has no value on some device, such as "it may derive from a stand-in result".
    withheld: dict[int, str] = field(default_factory=dict)
    crashes_lowering: bool = False  # so none of its inline code may be run again
    proves_all: bool = False  # however much work that takes
    variable_of: Callable[[Any], str | None] = lambda aval: None  # the author's, for a ref's type


@dataclass(frozen=True)
class Attempt:
    """One call of a function, written as an entry: `matmul(f32[8,128], f32[128,128])`."""

    id: int
    call: str
    derived_for: tuple[Location, ...] = ()  # if the user did not write it: the launches it is for
    is_guessed: bool = False  # some of its arguments are made up
    equals: str | None = None  # its reference, and the terms after that

    def is_needed(self, settled: Collection[Location]) -> bool:
        """Returns whether to try it: a derived call only until its launches have been reached."""
        return not self.derived_for or not all(
            any(
                site.filename == launch.filename and launch.row <= site.row <= (launch.end_row or 0)
                for site in settled
            )
            for launch in self.derived_for
        )


@dataclass(frozen=True)
class Job:
    """A module to import, and the calls to trace in it."""

    module: str
    filename: str | None  # None: wherever `import` finds it
    import_root: str
    attempts: tuple[Attempt, ...] = ()
    backend: str | None = None  # what the file's text shows


@dataclass(frozen=True)
class Variant:
    point: Point
    call: str  # a plain one, with the values in place of the variables
    values: tuple[tuple[str, str], ...]  # each variable, and its value as Python
    equals: str | None = None  # with the values too


@dataclass(frozen=True)
class Tried:
    """How a variant has fared."""

    point: Point
    is_refused: bool = False
    mistakes: tuple[int, ...] = ()  # a number stands for the same mistake in every variant
    blocks: tuple[int, ...] = ()  # the sizes in the blocks and the scratch of its launches
    extents: tuple[int, ...] = ()  # the sizes in their operands


@dataclass(frozen=True)
class Order:
    """A line of standard input, for a worker that serves sweeps: trace this attempt.

    With a `history`, the attempt is a sweep, and the worker answers with its next `Round`.
    """

    job: int
    attempt: Attempt
    history: tuple[Tried, ...] | None = None
    budget: int = 0


@dataclass(frozen=True)
class Round:
    variants: tuple[Variant, ...] = ()
    size: int | None = None  # of the whole sweep, unless it is too large to count
    problem: str | None = None  # with its clauses; continues "the entry ..."


@dataclass(frozen=True)
class Witness:
    """An array of a call's result, or of its gradient, that differs from the reference's."""

    label: str
    leaf: int
    data: str  # the kind
    gradients: tuple[int, ...]  # the arguments' arrays that were differentiated, if any
    has_narrow_factors: bool  # in the function's products
    reference_needs_mesh: bool
    rtol: float
    atol: float
    spread: float | None  # the share of that tolerance which the root mean square has exceeded
    shape: tuple[int, ...]
    cell: tuple[int, ...]  # the rows and columns that each count stands for
    counts: tuple[tuple[int, ...], ...]  # of wrong elements


@dataclass(frozen=True)
class Compared:
    """A call has been held to its reference, unless there is a `gap`."""

    gap: str | None = None  # continues "it was not compared, since"
    witness: Witness | None = None
    remarks: tuple[str, ...] = ()  # on how it was compared
    left_out: tuple[str, ...] = ()  # a sentence for each gradient that should have been


@dataclass(frozen=True)
class NotebookScript:
    """A notebook whose code cells have been written to a script."""

    notebook: str
    script: str
    headers: tuple[tuple[int, int], ...]  # for each cell: the script's row above it, and its number

    def in_cells(self, text: str) -> str:
        """The text, with each place in the script given as a place in a cell."""

        def place(match: re.Match[str]) -> str:
            name, row = os.path.basename(self.notebook), int(match["row"] or 0)
            if not (above := [each for each in self.headers if each[0] <= row]):
                return name
            (header, number), quote = above[-1], match["quote"] or ""
            return f"{name}:cell {number}{quote or ':'}{row - header}"

        name = re.escape(os.path.basename(self.script))
        return re.sub(f'{name}(?:(?::|(?P<quote>", line ))(?P<row>\\d+))?', place, text)


@dataclass(frozen=True)
class Request:
    """What pallint asks of a worker. It holds either `argv` or `jobs`, or neither under pytest."""

    folder: str  # for the records
    chips: dict[str, ChipFacts]  # by family, "tpu" and "gpu"
    backend: str | None = None  # for the launches that do not show one
    family: str | None = None  # the family of chips that the user chose, if any
    skipped_families: tuple[str, ...] = ()  # other workers check these
    devices: int = 4
    compile: bool = False
    simulate: bool | None = None  # None: within the budget, and not for `jobs`
    proves_all: bool = False
    spare_cores: int = 0  # for proofs, beside the one that runs the program
    inspect: bool = False
    timeout: float | None = None
    user_files: tuple[str, ...] = ()  # the user's, even if they lie among installed packages
    skipped_steps: tuple[str, ...] = ()  # the keys of the steps that killed an earlier worker
    argv: tuple[str, ...] = ()
    notebook: NotebookScript | None = None  # if the script in `argv` stands for one
    jobs: tuple[Job, ...] = ()
    takes_orders: bool = False  # the jobs only name the modules that the orders refer to
    shows_cpu: bool = False  # to code outside of launches that asks for the platform

    @property
    def computes_results(self) -> bool:
        return not self.jobs if self.simulate is None else self.simulate

    allows_writes: bool = False
    started: float = 0  # files from before this time are kept
    project_folders: tuple[str, ...] = ()  # even if they lie in one of the next
    scratch_folders: tuple[str, ...] = ()  # nothing in these is kept


@dataclass(frozen=True)
class Part:
    """A piece of a launch's set-up, and where the user wrote it."""

    # "block", "scratch", "tiling", "swizzle", "params" or "return type"; and for two mistakes that
    # JAX meets much later, "float map" and "long tiling"; "item" for what an `Argument` names
    kind: str
    location: Location
    shape: tuple[int, ...] = ()
    dtype: str = ""
    size: int = 0  # bytes
    memory: str = ""
    keyword: str = ""
    item: int | None = None


@dataclass(frozen=True)
class Context:
    """The launch that a record is about."""

    site: Location
    backend: str | None = None
    chip: str | None = None
    operands: tuple[str, ...] = ()  # such as "f32[8,128]"
    kernel: Location | None = None  # the first line of the kernel function
    parts: tuple[Part, ...] = ()
    callers: tuple[Location, ...] = ()  # the user's frames that called it, innermost first
    attempt: int | None = None
    assumed_backend: str | None = None  # the likelier one, if the launch shows none
    test: str | None = None  # pytest's id of the test that was running
    key: str = ""  # the same for each repeat of a launch, on any chip; empty until it is traced


@dataclass(frozen=True)
class Failure:
    """An exception, or a compiler's complaint. pallint finds its rule from the text."""

    stage: Stage
    text: str  # "ExceptionType: message"
    trail: tuple[Location, ...]  # the user's code that caused it, innermost first
    context: Context | None = None
    subject: str | None = None  # "index map", "block", "gradient", "pallas" for its other parts
    traceback: str = ""  # its end, below the user's code
    operation: str = ""  # the operation that was rejected, with its types
    related: tuple[tuple[str, Location], ...] = ()
    attempt: int | None = None
    index_map: Location | None = None  # the first line of the one at fault
    is_told: bool = False  # by another record, as a wrong or a made-up result
    rule: str | None = None  # if the worker can tell; `text` is then its own wording
    cause: str | None = None  # of that rule
    correction: tuple[str, str] | None = None  # an argument of the call at fault, and its value
    is_deliberate: bool = False  # the user's code raised it itself, with `raise` or `assert`


@dataclass(frozen=True)
class FoundProblem:
    problem: Problem
    context: Context


class Cost(TypedDict):
    """What a launch does on one device at least. It is the "cost" of its description."""

    bytes_moved: int  # to and from global memory, refetches included
    flops: int  # of matrix products
    block_bytes: int  # of all the blocks that are moved, as they are stored
    padding_bytes: int  # the part of those that holds nothing of the arrays
    memory_seconds: float | None  # None, like the three below, if the chip's rates are unknown
    compute_seconds: float | None
    bandwidth: float | None
    peak_flops: float | None  # for the launch's dtypes
    left_out: str | None  # what could not be counted
    estimated_flops: int | None  # by the launch's `cost_estimate`
    estimated_bytes_moved: int | None


@dataclass(frozen=True)
class CheckedLaunch:
    """A launch was called. `stage` is how far it went without an error."""

    context: Context
    stage: Stage | None
    description: dict[str, Any] | None = None  # for `inspect`
    lines: tuple[Location, ...] = ()  # the user's, that made its operations

    @property
    def is_lowered(self) -> bool:
        return self.stage in ("lower", "compile")


@dataclass(frozen=True)
class WorkFinished:
    """All that this work has to say of a launch has been recorded."""

    context: Context
    work: Work


@dataclass(frozen=True)
class NativeWork:
    """Work that may kill the worker begins, or, without a `key`, has ended."""

    key: str | None = None
    stage: Stage = "lower"
    context: Context | None = None
    share: float | None = None  # of long work, that is done


@dataclass(frozen=True)
class WorkerStarted:
    jax_version: str


@dataclass(frozen=True)
class JobStarted:
    index: int  # into `Request.jobs`


@dataclass(frozen=True)
class AttemptStarted:
    id: int


@dataclass(frozen=True)
class OrderServed:
    attempt: int


@dataclass(frozen=True)
class StandIn:
    """A result that is made up."""

    site: Location
    reason: str  # continues "it is made up, since"


@dataclass(frozen=True)
class CutShort:
    """A program, a cell or a test was ended before a made-up result could decide anything."""

    message: str
    location: Location
    site: Location  # of that result


@dataclass(frozen=True)
class SuiteFunction:
    """A test function was collected, or one of its cases has ended."""

    lines: Location
    is_meant_to_work: bool = False  # the case was not skipped, and expected no error


@dataclass(frozen=True)
class LaunchReached:
    site: Location
    test: str  # pytest's id
    expects_error: bool = False


@dataclass(frozen=True)
class FilesImported:
    names: tuple[str, ...]  # the user's


@dataclass(frozen=True)
class HookMissing:
    what: str  # that this JAX lacks
    is_needed: bool = True  # else a finding is only placed or worded less well


@dataclass(frozen=True)
class ProgramStopped:
    signal: int


@dataclass(frozen=True)
class ProgramExited:
    status: int


@dataclass(frozen=True)
class Fatal:
    """The worker cannot go on."""

    reason: str


Record = (
    Failure
    | FoundProblem
    | CheckedLaunch
    | WorkFinished
    | NativeWork
    | Round
    | Compared
    | WorkerStarted
    | JobStarted
    | AttemptStarted
    | OrderServed
    | CutShort
    | SuiteFunction
    | LaunchReached
    | FilesImported
    | HookMissing
    | ProgramStopped
    | ProgramExited
    | Fatal
)


def _classes_in(annotation: object) -> dict[str, type]:
    """The dataclasses that a value of this type can hold, by name."""
    if isinstance(annotation, type) and is_dataclass(annotation):
        found, inner = {annotation.__name__: annotation}, [f.type for f in fields(annotation)]
    else:
        found, inner = {}, list(get_args(annotation))
    return found | {name: each for hint in inner for name, each in _classes_in(hint).items()}


_CLASSES = _classes_in(Record | Request | Order)


def error_text(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = "<no text>"
    return f"{type(error).__name__}: {message}"[:_LONGEST_TEXT]


def encode(value: object) -> str:
    """One line of JSON. Pickles would tie the worker to pallint's Python and module names."""

    def plain(item: Any) -> Any:
        if is_dataclass(item):
            return {"$": type(item).__name__, **vars(item)}
        return item.tolist() if hasattr(item, "tolist") else str(item)

    return json.dumps(value, default=plain)


def decode(line: str | bytes) -> Any:
    def tuples(item: Any) -> Any:
        return tuple(map(tuples, item)) if isinstance(item, list) else item

    def record(data: dict[str, Any]) -> Any:
        if "$" not in data:
            return data
        return _CLASSES[data.pop("$")](**{name: tuples(item) for name, item in data.items()})

    return json.loads(line, object_hook=record)
