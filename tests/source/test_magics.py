import pytest

from pallint.source.magics import blank_magics


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("!pip install 'jax\n%env A=(\nx = 1", "#\n#\nx = 1"),
        ("if x:\n    !ls \\\n  -l\ny = 1", "if x:\n    pass\n\ny = 1"),
        ("files = !ls\r\nx = 1", "files = eval('[]')\r\nx = 1"),
        ("%time y = f(x)", "pass; y = f(x)"),
        ("%timeit -n 3 f(x)", "pass;        f(x)"),
        ("pl.BlockSpec?\n??pl", "#\n#"),
        ("pip install jax\ncd ..", "#\n#"),
        ("%%time\nx = 1", "#\nx = 1"),
        ("\n%%bash\necho (\n", "\n \n \n"),
    ],
)
def test_magics_are_blanked(cell, python):
    assert blank_magics(cell) == python


@pytest.mark.parametrize(
    "python",
    [
        "x = (a\n  % b\n  != c)",
        "x = a \\\n  % b",
        "s = '''\n!not a command\n%nor this\n'''",
        "x = a  # why?",
        "env = 1\ncd -1\nx %= 2\nx != 1",
    ],
)
def test_python_is_left_alone(python):
    assert blank_magics(python) == python
