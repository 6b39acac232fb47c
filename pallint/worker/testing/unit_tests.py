"""Gives each test that `unittest` or Abseil runs what `pytest_hooks` gives to pytest's."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..process import endings, patching
from ..process.state import STATE, Trust
from ..results import comparisons

__unittest = True  # unittest leaves these frames out of its reports


def install() -> None:
    patching.after_import("unittest.case", _watch)


def _watch(module: ModuleType) -> None:
    call_test = module.TestCase._callTestMethod

    @functools.wraps(call_test)
    def watched(case: Any, method: Callable[[], object]) -> None:
        __tracebackhide__ = True  # pytest reads this
        if STATE.test is not None:
            call_test(case, method)
            return
        STATE.test = case.id()
        try:
            call_test(case, method)
        except endings.EndedEarly as ended:
            raise module.SkipTest(str(ended)) from None
        except Exception as error:
            if not getattr(case._outcome, "expecting_failure", False):
                comparisons.report_wrong_result(error)
            raise
        finally:
            STATE.test, STATE.trust = None, Trust()

    module.TestCase._callTestMethod = watched
