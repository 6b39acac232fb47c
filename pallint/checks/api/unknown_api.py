"""A name that no release of Pallas has had."""

from collections.abc import Iterator
from difflib import get_close_matches

from pallint.catalog.history import Change, is_available, name_change, unknown_part
from pallint.catalog.pallas import MODULES
from pallint.catalog.surface import surface
from pallint.checks.helpers.upgrade.migrations import migrate_name
from pallint.checks.helpers.upgrade.survey import survey
from pallint.checks.report import Report
from pallint.model.model import Model
from pallint.names.guards import is_guarded, is_unevaluated
from pallint.target import Backend, Version, format_version


def check(model: Model) -> Iterator[Report]:
    found = survey(model.tree, model.target)
    for use in (*found.api.imports, *found.uses):
        name = unknown_part(use.name, found.version)
        site = use.part(name) if name and name not in found.api.patched else None
        if name is None or site is None or is_guarded(site) or is_unevaluated(site):
            continue
        last = name.rpartition(".")[2]
        if model.mentions(f'"{last}"', f"'{last}'") and model.mentions("setattr", "patch"):
            continue
        message = f"jax {format_version(found.version)} has no `{name}`"
        if meant := _meant(name, found.version, found.backend):
            fix = migrate_name(found, use, site, Change(name, new=meant), is_guess=True)
            yield Report(site, f"{message}; did you mean `{meant}`?", fix=fix)
        else:
            yield Report(site, message)


def _meant(name: str, version: Version, backend: Backend | None) -> str | None:
    """The same word in another case or module, or else a similar word."""
    owner, _, last = name.rpartition(".")
    others = [one for one in MODULES if not backend or MODULES[one].backend in (None, backend)]
    owners = [owner, "pl", *others] if owner in MODULES else [owner]
    spellings: dict[str, str] = {}
    for one in owners:
        for word in surface().members(one):
            full = f"{one}.{word}"
            if is_available(full, version) and not name_change(full, version):
                spellings.setdefault(word, full)
                spellings.setdefault(_plain(word), full)
    close = get_close_matches(_plain(last), spellings, 1, 0.8)
    return spellings.get(last) or (spellings[close[0]] if close else None)


def _plain(word: str) -> str:
    return word.lower().replace("_", "")
