"""The one pass over a module that the API rules share."""

import re
from functools import lru_cache
from typing import NamedTuple

from pallint.catalog.chips import fallback_backend
from pallint.catalog.history import history, name_change, newest_name, unknown_part
from pallint.catalog.surface import surface
from pallint.names.api_scan import Mention
from pallint.names.api_uses import ApiCall, ApiUses, Use, call_of
from pallint.source.syntax import Chunk, SyntaxTree, once_per_tree
from pallint.target import Backend, Target, Version

TPU_PIPELINES = ("pltpu.emit_pipeline", "pltpu.emit_pipeline_with_allocations")
_PARAMS_VALUE = re.compile(r"compiler_params\s*=\s*([^,(){}\n]*+)")


class Survey(NamedTuple):
    api: ApiUses
    uses: list[Use]  # only those that the target may object to
    calls: list[tuple[Use, ApiCall]]
    target: Target

    @property
    def version(self) -> Version:
        return self.target.jax_version

    @property
    def backend(self) -> Backend | None:
        """The backend of the module's kernels, if it has only one or the user chose."""
        backends = self.api.backends
        return next(iter(backends)) if len(backends) == 1 else fallback_backend(self.target)


@once_per_tree
def survey(tree: SyntaxTree, target: Target) -> Survey:
    api = ApiUses(tree)
    uses: list[Use] = []
    # JAX has an option that makes explicit indices the default.
    has_option = "pipeline_explicit_indices" in tree.source.text.lower()
    warns = history().practices["implicit-pipeline-indices"].status(target.jax_version)
    for chunk, mentions in api.mentions.items():
        names = {m.name for m in mentions if _may_be_wrong(m, target.jax_version)}
        is_launching = any(mention.name == "pl.pallas_call" for mention in mentions)
        if is_launching and ("mosaic-gpu" in api.backends or _may_pass_a_dict(chunk)):
            names.add("pl.pallas_call")
        if warns and not has_option:
            names.update(m.name for m in mentions if m.name in TPU_PIPELINES)
        uses += api.confirm(chunk, names) if names else ()
    calls = [(use, call) for use in uses if (call := call_of(use.site))]
    return Survey(api, uses, calls, target)


def _may_pass_a_dict(chunk: Chunk) -> bool:
    """Whether `compiler_params=` is followed by a dict, or by a variable that may hold one."""
    for value in _PARAMS_VALUE.findall(chunk.text):
        if value != "dict" and value.strip().isidentifier():
            assignment = rf"{value.strip()}\s*(?::[^=\n]*)?=[\s(]*[^\n]*?(?:dict\(|\{{)"
            if re.search(assignment, chunk.tree.source.text):
                return True
        elif not value.endswith("CompilerParams") or re.search(r"else\s+(?:dict|\{)", chunk.text):
            return True
    return False


@lru_cache(maxsize=4096)
def _may_be_wrong(mention: Mention, version: Version) -> bool:
    name = mention.name
    if name_change(name, version) or unknown_part(name, version):
        return True
    changes = history().keywords.get(newest_name(name), {}).values()
    applying = [change for change in changes if change.status(version)]
    for change in applying:
        is_positional = change.position is not None and change.position < mention.positionals
        if is_positional or change.old in mention.keywords:
            return True
    accepted = surface().keywords(name, version) if mention.keywords else None
    return accepted is not None and not mention.keywords.issubset(accepted)
