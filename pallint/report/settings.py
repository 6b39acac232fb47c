"""The settings in force for one path, for --show-settings."""

import json
import os

from pallint.catalog.chips import chips_for, fallback_backend
from pallint.errors import PallintError
from pallint.lint.baseline import baseline_file
from pallint.project.jax_version import jax_version_for
from pallint.project.project import Project
from pallint.project.selection import rules_matching
from pallint.report.terminal import printable
from pallint.source.loading import Documents
from pallint.target import format_version


def render_settings(project: Project, path: str) -> str:
    if not os.path.exists(path):
        raise PallintError(f"{path} does not exist")
    filename = os.path.join(path, "__init__.py") if os.path.isdir(path) else path
    folder = os.path.dirname(filename)
    settings, (target, selection, jax) = project.settings_in(folder), project.for_file(filename)
    if document := Documents().get(path):
        jax = jax_version_for(document, jax)
    target = target._replace(jax_version=jax.version)
    disabled = {name for name in rules_matching("ALL") if not selection.is_on(name)}
    values = {
        "path": path,
        "settings-file": settings.filename,
        "project-root": project.root_of(folder),
        "jax-version": format_version(target.jax_version),
        "jax-version-from": jax.origin,
        "target": fallback_backend(target),
        "chip": [each.name for each in chips_for(target, "tpu") + chips_for(target, "triton")],
        "exclude": [line for patterns in project.exclusions_in(folder) for line in patterns.lines],
        "force-exclude": project.forces_exclusion(folder),
        "respect-gitignore": project.respects_gitignore(folder),
        "baseline": baseline_file(project, None),
        "cache-dir": project.cache_folder,
        "entries": [
            each if isinstance(each, str) else {"call": each[0], "equals": each[1]}
            for each in settings.entries
        ],
        "timeout": settings.timeout,
        "devices": settings.devices,
        "variants": settings.variants,
        "rules-on": len(rules_matching("ALL") - disabled),
        "rules-off": sorted(disabled),
    }
    return "".join(f"{key} = {_spelled(value)}\n" for key, value in values.items())


def _spelled(value: object) -> str:
    return "(not set)" if value is None else printable(json.dumps(value, ensure_ascii=False))
