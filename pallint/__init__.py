"""Find mistakes in JAX Pallas kernels without an accelerator."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pallint.api import (
        Finding,
        PallintError,
        Row,
        RunResult,
        check_paths,
        check_source,
        render,
        run_entries,
    )

__version__ = "0.3.0"
__all__ = [
    "Finding",
    "PallintError",
    "Row",
    "RunResult",
    "check_paths",
    "check_source",
    "render",
    "run_entries",
]

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        """Returns a name of the API, which loads on first use so that the import costs nothing."""
        if name not in __all__:
            raise AttributeError(f"module 'pallint' has no attribute {name!r}")
        from pallint import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
