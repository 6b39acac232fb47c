"""The data in `rules/`: rule pages, the API history and hardware limits."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# A checkout keeps the folder at its top level; the wheel carries it inside the package.
_IN_CHECKOUT = (_PACKAGE.parent / "pyproject.toml").exists() and not (_PACKAGE / "rules").is_dir()
RULES_FOLDER = _PACKAGE.parent / "rules" if _IN_CHECKOUT else _PACKAGE / "rules"
