"""Decides which modules `check --trace` imports, and which calls it traces in them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from pallint.errors import PallintError
from pallint.findings import Place
from pallint.model.outline import LaunchOutline
from pallint.trace.options import WrittenEntry
from pallint.trace.plan.entries import Entry, UserModule, commented_entries, module_at, parse_entry
from pallint.trace.plan.guesses import Guess, guesses
from pallint.trace.plan.outlines import Outlines, rows_of
from pallint.worker.protocol import Attempt, CheckedLaunch, Failure, Job, Location, Record

_MOST_CALLERS = 4
# These are for pytest to run: they need its fixtures, and often packages that a library does not.
_TEST_FILE = re.compile(r"(?:[/\\]test_\w*|_test|[/\\]conftest)\.py$")


class Trial(NamedTuple):
    """An attempt, with what pallint knows about it and the worker need not."""

    module: UserModule
    call: str
    guess: Guess | None = None  # None: the user wrote it
    place: Place | None = None  # of the comment, or of the launch that it was derived for
    prefix: str = ""  # as in `Entry`

    @property
    def function(self) -> str:
        return self.call.partition("(")[0]


def module_of(job: Job) -> UserModule:
    return UserModule(job.module, job.filename, job.import_root)


class TracePlan:
    def __init__(self, outlines: Outlines, root: str) -> None:
        self.trials: list[Trial] = []  # an attempt's id is its index here
        self.bad_entries: list[Entry] = []
        self.sweeps: list[Entry] = []  # and the calls that have a reference
        self._outlines, self._root = outlines, root
        self._attempts: dict[UserModule, list[Attempt]] = {}

    def jobs(
        self, filenames: Sequence[str], entries: Sequence[WrittenEntry], are_own: bool
    ) -> tuple[Job, ...]:
        """Returns the jobs, the user's entries first: a launch that they reach needs no guess."""
        modules = {name: module_at(name, self._root) for name in filenames}
        named = [parse_entry(text, self._root) for text in entries]
        # So that a witness can be repeated without its sweep.
        replaced = {(e.module.filename, e.function) for e in named if are_own and e.equals}
        for name, module in modules.items():
            commented = commented_entries(self._outlines.files[name], module)
            named += [each for each in commented if (name, each.function) not in replaced]
        for entry in named:
            if entry.problem:
                self.bad_entries.append(entry)
            elif entry.is_sweep or entry.equals:
                modules[entry.module.filename or ""] = entry.module
                self._attempts.setdefault(entry.module, [])
                self.sweeps.append(entry)
            else:
                modules[entry.module.filename or ""] = entry.module
                self._add(Trial(entry.module, entry.call, None, entry.place, entry.prefix))
        for name in filenames:
            if self._outlines.mentions_pallas(name) and not _TEST_FILE.search(name):
                self._attempts.setdefault(modules[name], [])
                self._add_guesses(modules[name], self._outlines[name])
        return tuple(self._job(module, attempts) for module, attempts in self._attempts.items())

    def reject(self, entry: Entry, problem: str) -> None:
        """Gives up a sweep whose clauses turn out to be of no use."""
        if entry.place is None:
            raise PallintError(f"the entry {f'{entry.prefix}:{entry.call}'!r} {problem}")
        if (rejected := entry._replace(problem=problem)) not in self.bad_entries:
            self.bad_entries.append(rejected)

    def left_after(self, swept: Sequence[Record], jobs: Sequence[Job]) -> tuple[Job, ...]:
        """Sweeps have imported their modules, and a launch that they reach needs no guess."""
        settled = {each.context.site for each in swept if isinstance(each, CheckedLaunch)}
        imported = {entry.module for entry in self.sweeps}
        left = (
            replace(job, attempts=tuple(each for each in job.attempts if each.is_needed(settled)))
            for job in jobs
        )
        return tuple(job for job in left if job.attempts or module_of(job) not in imported)

    def is_beside_the_point(self, record: Record) -> bool:
        """Returns whether it is a failed import of a module that has nothing to trace."""
        if not isinstance(record, Failure) or not record.text.startswith("ModuleNotFoundError"):
            return False
        importer = record.trail[-1].filename if record.trail else ""
        # The `__init__.py` of a package is imported on the way to each module inside it.
        prefix = importer.removesuffix("__init__.py")
        wanted = [m for m in self._attempts if m.filename and m.filename.startswith(prefix)]
        is_idle = not any(self._attempts[m] or self._outlines[m.filename or ""] for m in wanted)
        is_idle = is_idle and not any(each.module in wanted for each in self.sweeps)
        return bool(importer and wanted) and is_idle and "jax" not in record.text

    def _add(self, trial: Trial, launches: Iterable[LaunchOutline] = ()) -> None:
        places = tuple(
            Location(each.place.filename, rows_of(each)[0], rows_of(each)[-1]) for each in launches
        )
        is_guessed = trial.guess is not None and not trial.guess.is_exact
        attempt = Attempt(len(self.trials), trial.call, places, is_guessed)
        self._attempts.setdefault(trial.module, []).append(attempt)
        self.trials.append(trial)

    def _add_guesses(self, module: UserModule, launches: Sequence[LaunchOutline]) -> None:
        for guess, reached in self._guesses(launches).items():
            self._add(Trial(module, guess.call, guess, reached[0].place), reached)

    def _guesses(self, launches: Sequence[LaunchOutline]) -> dict[Guess, list[LaunchOutline]]:
        """For each function that reaches a launch: the innermost first."""
        found: dict[Guess, list[LaunchOutline]] = {}
        for launch in launches:
            file = self._outlines.files[launch.place.filename]
            # An outer function that takes no arrays is a program, which may do anything.
            outer = [caller for caller in launch.callers[1:] if caller.arrays]
            for caller in [*launch.callers[:1], *outer][:_MOST_CALLERS]:
                for guess in guesses(file, caller):
                    found.setdefault(guess, []).append(launch)
        return found

    def _job(self, module: UserModule, attempts: list[Attempt]) -> Job:
        launches = self._outlines[module.filename] if module.filename else []
        backend = next(filter(None, (launch.backend for launch in launches)), None)
        return Job(module.name, module.filename, module.import_root, tuple(attempts), backend)
