"""Adds the failures that pallint finds to the JUnit report that pytest has written."""

from collections.abc import Mapping
from xml.etree import ElementTree

from pallint.errors import PallintError
from pallint.project.atomic import write_atomically
from pallint.report.terminal import printable, printable_lines


def add_failures(filename: str, failures: Mapping[str, str]) -> None:
    """One failed test case for each name, with its text."""
    try:
        root = ElementTree.parse(filename).getroot()
        suite = next(root.iter("testsuite"))
        for name, text in failures.items():
            lines = printable_lines(text)
            case = ElementTree.SubElement(
                suite, "testcase", classname="pallint", name=printable(name), time="0"
            )
            ElementTree.SubElement(case, "failure", message=lines[0]).text = "\n".join(lines)
        for total in ("tests", "failures"):
            suite.set(total, str(int(suite.get(total, 0)) + len(failures)))
        write_atomically(filename, ElementTree.tostring(root, "utf-8", xml_declaration=True))
    except (OSError, ElementTree.ParseError) as error:
        raise PallintError(f"cannot add the findings to {filename}: {error}") from None
