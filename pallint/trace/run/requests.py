"""Turns options into requests for workers: one for each chip."""

import os
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from pallint.catalog.chips import Family, chip, chips_for, family_of
from pallint.cores import usable_cores
from pallint.trace.options import TraceOptions
from pallint.worker.protocol import Request, encode

_STARTUP = Path(__file__).parents[2] / "worker" / "startup"


def requests_for(options: TraceOptions, user_files: Iterable[str] = ()) -> list[Request]:
    """Returns a request for each chip, since a program may choose other kernels on each."""
    chips = list(dict.fromkeys(options.target.chips))
    families = {chip(name).family for name in chips}
    files = tuple(user_files)
    return [_request(options, name, families, files) for name in chips or [None]]  # type: ignore[list-item]


def save(request: Request) -> dict[str, str]:
    """The environment variables with which each Python process loads a worker for the request."""
    path = os.path.join(request.folder, "request.json")
    with open(path, "w", encoding="utf-8") as file:
        file.write(encode(request))
    folders = filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")])
    return {"PALLINT_REQUEST": path, "PYTHONPATH": os.pathsep.join(folders)}


def _request(
    options: TraceOptions, name: str | None, families: set[Family], files: tuple[str, ...]
) -> Request:
    target = options.target._replace(chips=(name,) if name else ())
    asked = family_of(target.backend) if target.backend else None
    family = chip(name).family if name else asked
    shown = chips_for(target, "tpu")[0], chips_for(target, "triton")[0]
    return Request(
        folder="",
        chips={each.family: each._asdict() for each in shown},
        backend=target.backend if family == asked else None,
        family=family,
        skipped_families=tuple(families - {family}),
        devices=options.devices,
        compile=options.compile,
        simulate=options.simulate,
        proves_all=options.prove_all,
        spare_cores=usable_cores() - 1,
        inspect=options.inspect,
        timeout=options.timeout,
        user_files=files,
        shows_cpu=options.show_cpu,
        allows_writes=options.allow_writes,
        started=time.time(),
        project_folders=_spellings([options.root, os.curdir, *map(os.path.dirname, files)]),
        scratch_folders=_spellings(_scratch_folders()),
    )


def _scratch_folders() -> list[str]:
    caches = [os.environ.get("XDG_CACHE_HOME") or "~/.cache", "~/Library/Caches"]
    return [tempfile.gettempdir(), "/tmp", "/dev/shm", *map(os.path.expanduser, caches)]


def _spellings(folders: list[str]) -> tuple[str, ...]:
    """Each folder as it is named, and without its links."""
    return tuple({*map(os.path.abspath, folders), *map(os.path.realpath, folders)})
