"""Keeps what one script sets from the next, although one process imports them all."""

import os
import re
import sys
from types import ModuleType

import jax

from ..compat import options
from ..compat.frames import WORKER_FOLDER
from ..process.frames import is_user_file
from ..protocol import Job

_OF_BACKENDS = re.compile(r"platform|cpu_devices")  # which start once, for all scripts


class FreshStart:
    def __init__(self) -> None:
        self._options, self._path = dict(jax.config.values), list(sys.path)
        self._environment = dict(os.environ)

    def restore(self, job: Job) -> None:
        sys.path[:] = [job.import_root, *self._path]
        modules = _user_modules()
        # Any module may have made such a change, and has to be imported again to repeat it.
        has_changes = any([self._restore_options(), _remove_flags(modules)])
        os.environ.clear()
        os.environ.update(self._environment)
        for name, filename in modules.items():
            is_foreign = not filename.startswith(os.path.join(job.import_root, ""))
            is_same_name = name.partition(".")[0] == job.module.partition(".")[0]
            if has_changes or is_foreign or is_same_name:
                del sys.modules[name]

    def _restore_options(self) -> bool:
        current = jax.config.values
        changed = {name: old for name, old in self._options.items() if current[name] != old}
        changed = {name: old for name, old in changed.items() if not _OF_BACKENDS.search(name)}
        for name, value in changed.items():
            options.set_option(name, value)
        return bool(changed)


def _user_modules() -> dict[str, str]:
    """Returns each one's file. A namespace package has none, and goes with a module in it."""
    found = {}
    for name, module in list(sys.modules.items()):
        filename = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if filename and is_user_file(filename) and not filename.startswith(WORKER_FOLDER):
            found[name] = filename
            while (name := name.rpartition(".")[0]) and name in sys.modules:
                found.setdefault(name, filename)
    return found


def _remove_flags(modules: dict[str, str]) -> bool:
    """Removes their Abseil flags, which no other module could define. True if they had any."""
    if (flags := sys.modules.get("absl.flags")) is None:
        return False
    defined = flags.FLAGS.flags_by_module_dict()
    removed = [flag for name in modules for flag in defined.pop(name, ())]
    for name in list(flags.FLAGS):
        if any(flags.FLAGS[name] is flag for flag in removed):
            delattr(flags.FLAGS, name)
    return bool(removed)
