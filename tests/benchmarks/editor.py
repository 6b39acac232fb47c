"""Times the way from an edit to its diagnostics in the real server, beside libcst's bare parse.

    python -m tests.benchmarks.editor [FILE]

The default is the first 1,000 lines or so of the flash attention kernel that ships with jax.
Each edit changes the text of one function, a different one each time.
"""

import asyncio
import gc
import importlib.util
import statistics
import sys
import tempfile
import time
from pathlib import Path

import libcst

from pallint.source.chunks import cut
from tests.server.test_server import editing

EDITS = 30


def default_text():
    jax = Path(importlib.util.find_spec("jax").origin).parent
    text = (jax / "experimental/pallas/ops/tpu/flash_attention.py").read_text()
    return "".join(piece.text for piece in cut(text) if piece.first_row <= 1000)


def edited_texts(text):
    pieces = list(cut(text))
    texts = [piece.text for piece in pieces]
    functions = [index for index, piece in enumerate(pieces) if piece.name]
    for number in range(EDITS):
        index = functions[number % len(functions)]
        texts[index] = texts[index].replace("\n", f"  # edit {number}\n", 1)
        yield "".join(texts)


def parse_time(text):
    start = time.perf_counter()
    libcst.parse_module(text)
    return time.perf_counter() - start


async def main(text):
    gc.disable()
    waits, parses = [], []
    with tempfile.TemporaryDirectory() as folder:
        async with editing(Path(folder, "kernel.py")) as editor:
            await editor.type(text)
            for edited in edited_texts(text):
                start = time.perf_counter()
                await editor.type(edited)
                waits.append(time.perf_counter() - start)
                parses.append(parse_time(edited))
    wait, parse = statistics.median(waits), statistics.median(parses)
    print(f"{text.count(chr(10))} lines, {EDITS} edits")
    print(f"edit to diagnostics: median {wait * 1000:.0f} ms, slowest {max(waits) * 1000:.0f} ms")
    print(f"libcst's bare parse: median {parse * 1000:.0f} ms; ratio {wait / parse:.2f}")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]).read_text() if sys.argv[1:] else default_text()))
