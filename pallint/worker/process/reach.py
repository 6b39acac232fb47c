"""Records how far a program gets: the launches of each test, and the files that it imports."""

import functools
import os
import sys
from types import ModuleType

from ..protocol import FilesImported, LaunchReached
from .frames import is_user_file
from .state import STATE, Call

_emit_once = functools.cache(STATE.emit)


def record_launch(call: Call) -> None:
    """Records that the test reaches a launch. `jit` traces it once, so runs call this too."""
    # A child process has only pytest's variable, which ends in the phase.
    test = STATE.test or os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]
    if test:
        _emit_once(LaunchReached(call.site, test, call.expects_error))


def record_imports() -> None:
    modules = (each for each in list(sys.modules.values()) if type(each) is ModuleType)
    names = (vars(module).get("__file__") for module in modules)
    own = (os.path.abspath(name) for name in names if isinstance(name, str) and is_user_file(name))
    if STATE.request.argv and os.path.isdir(STATE.request.folder):
        STATE.emit(FilesImported(tuple(own)))
