"""Looks at each semaphore amount before JAX silently casts it to int32."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..entry_syntax import type_of
from ..process.frames import is_user_file, user_stack
from ..process.state import STATE
from ..protocol import FoundProblem, Problem

_NON_INTEGER, _RANGE = "semaphore-value-non-integer", "semaphore-value-range"


def watched(function: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(function)
    name = list(signature.parameters)[1]

    @functools.wraps(function)
    def watch(*args: Any, **kwargs: Any) -> Any:
        call, caller = STATE.thread.call, sys._getframe(1)
        amount = args[1] if len(args) > 1 else kwargs.get(name, 1)
        if call is None or call.is_guessed or call.expects_error:
            return function(*args, **kwargs)
        if not is_user_file(caller.f_code.co_filename) or (mistake := _mistake(amount)) is None:
            return function(*args, **kwargs)
        rule, what = mistake
        message = f"the amount of `{function.__name__}` is {what}"
        STATE.emit(
            FoundProblem(Problem(rule, message, (("here", user_stack(caller)[0]),)), call.context())
        )
        bound = signature.bind(*args, **kwargs)
        if amount is None or isinstance(amount, list | tuple):
            bound.arguments[name] = 1  # JAX would stop here, with an error about something else
        return function(*bound.args, **bound.kwargs)

    return watch


def _mistake(amount: Any) -> tuple[str, str] | None:
    """Returns a rule and what is wrong, if anything. A whole float loses nothing."""
    if amount is None:
        return _NON_INTEGER, "None"
    if isinstance(amount, list | tuple):
        return "semaphore-value-non-scalar", f"a {type(amount).__name__}, not a scalar"
    if isinstance(amount, jax.core.Tracer):
        if jnp.issubdtype(amount.dtype, jnp.floating):
            return _NON_INTEGER, f"a traced {type_of(amount)}, which JAX silently truncates"
        return None
    if not isinstance(amount, float | np.number | np.ndarray | jax.Array) or np.ndim(amount):
        return None
    number = np.asarray(amount).item()
    if isinstance(number, float) and np.isfinite(number) and not number.is_integer():
        return _NON_INTEGER, f"{number:g}, which JAX silently truncates to {int(number)}"
    if isinstance(number, int) and not -(2**31) <= number < 2**31:
        wrapped = (number + 2**31) % 2**32 - 2**31
        return _RANGE, f"{number}, which JAX silently wraps to {wrapped}"
    return None
