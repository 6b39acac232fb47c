import ast

import pytest
from IPython.core.inputtransformer2 import TransformerManager

from pallint.source.magics import blank_magics
from pallint.source.notebook import Notebook
from tests.command_line import notebook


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


CELLS = [
    "%time y = f(a, \\\n  b)\nz = 1",
    "for n in (1, 2):\n    times[n] = %timeit -o f(x)\n    z = 1",
    "a.b, (c, d) = !ls 'x\nz = 1",
    "table[f(n=1), '='] = %who_ls\nz = 1",
    "files: list = !ls \\\n  -l\nz = 1",
    "x.y[0]?\nz = 1",
    "np.*load*?\n%time?\nz = 1",
    "%%time?\nz = 1",
    "/print 1 2\n,print a b\n;print a b\nz = 1",
    "!!ls (\nz = 1",
    "if x:\n\t%cd ..\nelse:\n\tz = 1",
    "%time for i in range(3): f(i)\nz = 1",
    ">>> if x:\n...     !ls\n>>> z = 1",
    "In [12]: if x:\n    ...:     %ls\n    ...: z = 1",
    "  !ls\n  z = 1",
    "y = f'{x=!r}' % (\n  a\n  % b)\nz = 1",
]


def shape(python):
    """Which statements there are that bind `z`, and how deep they lie."""
    tree = ast.parse(python)
    return [depth for depth, node in descend(tree) if ast.unparse(node) == "z = 1"]


def descend(node, depth=0):
    for child in ast.iter_child_nodes(node):
        is_added = isinstance(child, ast.If) and ast.unparse(child.test) == "True"
        yield depth, child
        yield from descend(child, depth + (not is_added))


@pytest.mark.parametrize("cell", CELLS)
def test_a_cell_is_read_as_ipython_reads_it(cell):
    ours = Notebook("k.ipynb", notebook(cell).encode()).source.text
    assert shape(ours) == shape(TransformerManager().transform_cell(cell)) != []
    _header, *lines = ours.splitlines()
    assert [line.find("z = 1") for line in lines] == [
        line.find("z = 1") for line in cell.splitlines()
    ]


def test_a_timed_statement_keeps_its_columns_over_several_lines():
    assert blank_magics("%time y = f(a, \\\n  b)") == "pass; y = f(a, \\\n  b)"


def test_one_cell_magic_can_hold_another():
    assert blank_magics("%%capture\n%%bash\necho (").strip() == ""
