"""Turns options into requests for workers: one for each chip."""

import os
from collections.abc import Iterable

from pallint.catalog.chips import Family, chip, chips_for, family_of
from pallint.trace.options import TraceOptions
from pallint.worker.protocol import Request, encode


def requests_for(options: TraceOptions, user_files: Iterable[str] = ()) -> list[Request]:
    """Code that asks for the device may choose other kernels on each chip, so each gets a run."""
    chips = list(dict.fromkeys(options.target.chips))
    families = {chip(name).family for name in chips}
    files = tuple(user_files)
    return [_request(options, name, families, files) for name in chips or [None]]  # type: ignore[list-item]


def save(request: Request) -> str:
    """Write a request where its worker will look for it."""
    path = os.path.join(request.folder, "request.json")
    with open(path, "w", encoding="utf-8") as file:
        file.write(encode(request))
    return path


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
        inspect=options.inspect,
        timeout=options.timeout,
        user_files=files,
    )
