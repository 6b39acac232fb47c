from pallint.catalog.rules import rule
from pallint.findings import Place, Position, Related, Span
from pallint.lint.outcome import without_echoes


def at(row):
    return Place("/kernels.py", Span(Position(row, 1), Position(row, 9)))


def test_a_wrong_result_is_left_out_beside_the_finding_that_explains_it():
    launch = (Related("the launch", at(30)),)
    wrong = rule("wrong-result").finding(at(5), "wrong", cause="explained", related=launch)
    own, other = (
        rule("dma-unpaired").finding(at(3), "early", related=(Related("its scratch", at(row)),))
        for row in (30, 60)
    )
    assert without_echoes([own, wrong]) == [own]
    assert without_echoes([other, wrong]) == [other, wrong]
