"""Turns options into requests for workers: one for each chip."""

import os
from collections.abc import Iterable

from pallint.catalog.chips import chip
from pallint.target import TPU_CHIPS
from pallint.trace.options import TraceOptions
from pallint.worker.protocol import Request, encode


def requests_for(options: TraceOptions, user_files: Iterable[str] = ()) -> list[Request]:
    """Code that asks for the device may choose other kernels on each chip, so each gets a run."""
    chips = list(dict.fromkeys(options.target.chips))
    families = {_family(name) for name in chips}
    files = tuple(user_files)
    return [_request(options, name, families, files) for name in chips or [None]]  # type: ignore[list-item]


def save(request: Request) -> str:
    """Write a request where its worker will look for it."""
    path = os.path.join(request.folder, "request.json")
    with open(path, "w", encoding="utf-8") as file:
        file.write(encode(request))
    return path


def _family(name: str) -> str:
    """Of a chip or a backend."""
    return "tpu" if name == "tpu" or name in TPU_CHIPS else "gpu"


def _request(
    options: TraceOptions, name: str | None, families: set[str], files: tuple[str, ...]
) -> Request:
    target = options.target._replace(chips=(name,) if name else ())
    chosen = name or target.backend
    family = _family(chosen) if chosen else None
    backend = target.backend if target.backend and _family(target.backend) == family else None
    names = {"tpu": target.chips_for("tpu")[0], "gpu": target.chips_for("triton")[0]}
    return Request(
        folder="",
        chips={kind: chip(each)._asdict() for kind, each in names.items()},
        backend=backend,
        family=family,
        skipped_families=tuple(families - {family}),
        devices=options.devices,
        compile=options.compile,
        simulate=options.simulate,
        inspect=options.inspect,
        timeout=options.timeout,
        user_files=files,
    )
