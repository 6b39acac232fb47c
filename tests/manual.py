"""Renews the README's outputs and the pictures from the real commands: `python -m tests.manual`."""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.command_line import clean_environment
from tests.fixture_files import ROOT

README = ROOT / "README.md"
TRANSCRIPT = re.compile(r"```console\n\$ (.*?)\n(.*?)```", re.S)
MATMUL = "matmul:matmul(f32[1800,1536], f32[1536,1536])"
TILES = "matmul:matmul(bf16[8192,8192], bf16[8192,8192], t) for t in (256, 512, 1024, 2048, 4096)"
SOFTMAX = "softmax.py:causal_softmax(f32[200, 200], block=64)"
PICTURES = {  # the options of `pallint inspect`, and the part of its page to show
    "inspect.png": (["--entry", MATMUL], "body"),
    "sweep.png": (["--chip", "v5e,v6e", "--entry", TILES], "body"),
    "references.png": (["--entry", SOFTMAX, "--equals", "reference"], "section >> nth=0"),
}


def output_of(command):
    """Returns what a command of the README prints, less pytest's time and other plugins."""
    folder, line = re.fullmatch(r"(?:cd (\S+) && )?(.*)", command).groups()
    environment = clean_environment(
        COLUMNS="80",
        PALLINT_NO_CACHE="1",
        PYTEST_ADDOPTS="-p no:cacheprovider -p pallint.pytest_plugin",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    done = subprocess.run(
        [sys.executable, "-m", *shlex.split(line)],
        cwd=ROOT / (folder or "."),
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return re.sub(r" in [\d.]+s.*\n\Z", "\n", done.stdout)


def renew_outputs():
    def renewed(match):
        return f"```console\n$ {match[1]}\n{output_of(match[1])}```"

    README.write_text(TRANSCRIPT.sub(renewed, README.read_text("utf-8")), "utf-8")


def renew_pictures():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver, tempfile.TemporaryDirectory() as scratch:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1120, "height": 720})
        for name, (options, part) in PICTURES.items():
            html = Path(scratch, name).with_suffix(".html")
            command = [sys.executable, "-m", "pallint", "inspect", *options, "--html", html]
            subprocess.run(command, cwd=ROOT / "examples", check=True, capture_output=True)
            page.goto(html.as_uri())
            if name == "inspect.png":
                page.get_by_role("slider").fill("16")
                page.get_by_role("slider").blur()
            page.locator(part).screenshot(path=ROOT / "docs" / name)


if __name__ == "__main__":
    renew_outputs()
    renew_pictures()
