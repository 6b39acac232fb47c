"""The one pass over a module that the three API rules share."""

from functools import lru_cache, partial
from typing import NamedTuple

from pallint.catalog.history import history, name_change, newest_name
from pallint.catalog.surface import surface
from pallint.model.api_scan import Mention
from pallint.model.api_uses import ApiUses, Call, Use, call_of
from pallint.source.syntax import SyntaxTree
from pallint.target import Backend, Target, Version


class Survey(NamedTuple):
    api: ApiUses
    calls: list[tuple[Use, Call]]
    target: Target

    @property
    def version(self) -> Version:
        return self.target.jax_version

    @property
    def backend(self) -> Backend | None:
        """The backend of the module's kernels, if it has only one or the user chose."""
        backends = self.api.backends
        return next(iter(backends)) if len(backends) == 1 else self.target.fallback_backend


@lru_cache(maxsize=1)
def survey(tree: SyntaxTree, target: Target) -> Survey:
    api = ApiUses(tree, partial(_needs_a_look, target.jax_version))
    calls = [(use, call) for use in api.uses if (call := call_of(use.site))]
    return Survey(api, calls, target)


@lru_cache(maxsize=4096)
def _needs_a_look(version: Version, mention: Mention) -> bool:
    name = mention.name
    if name_change(name, version) or (name == "pl.pallas_call" and mention.keywords):
        return True
    changes = history().keywords.get(newest_name(name), {}).values()
    applying = [change for change in changes if change.status(version)]
    if any(change.position or change.old in mention.keywords for change in applying):
        return True
    accepted = surface().keywords(name, version) if mention.keywords else None
    return accepted is not None and not mention.keywords.issubset(accepted)
