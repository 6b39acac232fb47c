import json

import pytest

from pallint.source.limits import require_shallow
from tests.command_line import BAD, HEADER, Folder

EXCESSIVE = {
    "brackets": "x = " + "[" * 5000 + "]" * 5000,
    "sum": "x = " + " + ".join(["a"] * 20_000),
    "attributes": "x = a" + ".b()" * 20_000,
    "signs": "x = " + "-" * 20_000 + "1",
    "lambdas": "x = " + "lambda: " * 20_000 + "1",
    "lambda_parameters": "x = " + "lambda a, b: " * 20_000 + "1",
    "conditions": "x = " + "1 if a else " * 20_000 + "1",
    "strings": "x = (" + "'a'\n" * 20_000 + ")",
    "elif": "if a: pass\n" + "elif a: pass\n" * 20_000,
    "mixed": "x = " + ("(" + "a + " * 900) * 50 + "1" + ")" * 50,
    "left_heavy": "x = " + "(" * 50 + "1" + (" + a" * 900 + ")") * 50,
}


def test_each_excess_is_refused_and_the_rest_is_checked(tmp_path):
    files = {f"{name}.py": f"{BAD}{code}\n" for name, code in EXCESSIVE.items()}
    folder = Folder(tmp_path, files | {"size.py": HEADER, "z.py": BAD})
    with open(tmp_path / "size.py", "ab") as file:
        file.truncate(100 * 2**20)
    cap = "import resource; resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))"
    *refused, last = json.loads(folder.spawn_with(cap, "check", "--output-format", "json").stdout)
    assert [finding["code"] for finding in refused] == ["PAL011"] * (len(EXCESSIVE) + 1)
    assert all("the limit of" in finding["message"] for finding in refused)
    assert last["code"] == "PAL101"


@pytest.mark.parametrize(
    "code",
    [
        "x = [" + "-a.b(1), " * 3000 + "]",
        "x = {" + "'k': lambda a, b: a + b,\n" * 3000 + "}",
        "x = a + 1\n" * 3000,
        "x = '" + "(+" * 3000 + "'  # " + "(" * 3000,
        "if a: pass\nelif b: pass\n" * 1500,
        "x = " + "(" * 150 + "1" + ")" * 150,
    ],
    ids=range(6),
)
def test_long_but_shallow_code_is_within_the_limits(code):
    assert require_shallow(code) is None
