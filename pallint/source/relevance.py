"""The text test that spares most files a parse."""

import re

_USES_PALLAS = re.compile(
    rb"(?:from|import)\b[^\n\r#\"']*\b(?:pallas|mosaic|pl|pltpu|plgpu)\b"
    rb"|(?:pallas_call|BlockSpec)\s*\(|jax\.(?:experimental\.)?pallas\.\w+\s*[(.]"
    rb"|from\s+jax[\w.]*\s+import\s*[(\\][^)]*?\b(?:pallas|mosaic)\b"
)
_HINTS = (b"pallas", b"mosaic", b"BlockSpec", b"pltpu", b"plgpu", b"pl.program_id")


def mentions_pallas(data: bytes) -> bool:
    """Whether a file can hold a kernel, a spec or a launch."""
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        data = data.replace(b"\0", b"")
    return any(hint in data for hint in _HINTS) and _USES_PALLAS.search(data) is not None
