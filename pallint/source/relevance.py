"""The text test that spares most files a parse."""

import re

_HINTS = (b"pallas", b"BlockSpec", b"pltpu", b"plgpu", b"pl.program_id", b"tile_offset")
_TELLING = re.compile(
    rb"jax(?:\.experimental)?\.pallas\b(?!\.ops\.tpu)"
    rb"|pl(?:tpu|gpu)?\.(?:pallas_call|BlockSpec|program_id|kernel)\(|tile_offset\b"
    rb"|\.(?:core_map|pallas_call)\("
)
# Bounded and possessive, so that no text makes it backtrack.
_FROM_IMPORT = re.compile(
    rb"from[ \t]++([\w.]++)[ \t]++import\b[ \t]*+(\([^)]{0,4000}+|(?:[^\\\r\n]|\\\r?\n){0,4000}+)"
)
_PALLAS = re.compile(rb"\bpallas\b")
_ALIASES = re.compile(rb"\bpl(?:tpu|gpu)?\b")


def mentions_pallas(data: bytes) -> bool:
    """Whether a file can hold a kernel, a spec or a launch."""
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        data = data.replace(b"\0", b"")
    if not any(hint in data for hint in _HINTS):
        return False
    imports = (match.groups() for match in _FROM_IMPORT.finditer(data))
    return bool(_TELLING.search(data)) or any(_brings_pallas(*found) for found in imports)


def _brings_pallas(module: bytes, names: bytes) -> bool:
    if module in (b"jax", b"jax.experimental"):
        return bool(_PALLAS.search(names))
    # A project may hand Pallas on through a module of its own.
    return not module.startswith(b"jax.") and bool(_ALIASES.search(names))
