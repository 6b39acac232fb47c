"""A keyword that a Pallas function does not take."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from pallint.catalog.history import history, keyword_change, newest_name
from pallint.catalog.surface import surface
from pallint.checks.grading import unsafe
from pallint.checks.helpers.upgrade.survey import survey
from pallint.checks.report import Report
from pallint.model.model import Model
from pallint.names.api_uses import ApiCall
from pallint.names.guards import is_guarded
from pallint.source.site import Site
from pallint.target import Version, format_version

# Keywords that mean the same in neighbouring functions, and so get mixed up.
_CONFUSED = (
    ("inc", "value"),
    ("dec", "value"),
    ("out_shape", "out_type"),
    ("scratch_shapes", "scratch_types"),
    ("shape", "block_shape"),
    ("kernel", "body"),
)


def check(model: Model) -> Iterator[Report]:
    version = model.target.jax_version
    for use, call in survey(model.tree, model.target).calls:
        accepted = surface().keywords(use.name, version)
        if accepted is None:
            continue
        for argument in call.arguments:
            name = argument.keyword
            if name and name.value not in accepted and not keyword_change(use.name, name.value):
                site = call.site.at(name)
                report = _report(site, name.value, use.name, call, version)
                if report and not is_guarded(site):
                    yield report


def _report(
    site: Site, keyword: str, callee: str, call: ApiCall, version: Version
) -> Report | None:
    accepted = surface().keywords(callee, version) or []
    if later := surface().later_with_keyword(callee, keyword, version):
        return Report(
            site,
            f"`{callee}` does not take `{keyword}=` yet in jax {format_version(version)}",
            help=f"jax {format_version(later)} has it. Upgrade, or correct `--jax-version`.",
        )
    changes = history().keywords.get(newest_name(callee), {})
    current = [name for name in accepted if not (name in changes and changes[name].status(version))]
    meant = _meant(keyword, [name for name in current if not call.keyword(name)])
    if version > surface().releases[-1] or not (meant or surface().is_settled(callee, version)):
        return None
    message = f"`{callee}` takes no keyword `{keyword}`"
    if meant is None:
        listed = ", ".join(f"`{name}`" for name in current if not name.startswith("_"))
        return Report(site, message, help=f"It takes {listed or 'no keywords'}.")
    # Naming a parameter that a positional argument has filled would only trade errors.
    is_filled = call.positional(accepted.index(meant)) is not None
    fix = None if is_filled else unsafe(f"Rename to `{meant}`", site.replace(meant))
    return Report(site, f"{message}; did you mean `{meant}`?", fix=fix)


def _meant(keyword: str, candidates: Sequence[str]) -> str | None:
    twins = [name for pair in _CONFUSED if keyword in pair for name in pair if name in candidates]
    return next(iter(twins + get_close_matches(keyword, candidates, 1, 0.72)), None)
