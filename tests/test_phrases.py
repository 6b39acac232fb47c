"""A message is one sentence that fits, whatever names and foreign text it holds."""

import pytest

from pallint.phrases import LONGEST_MESSAGE, headline

NAME = "keys_and_values_of_the_current_sequence_in_the_double_buffer_for_this_core_and_head"


@pytest.mark.parametrize(
    "text", ["`a. B` is read, i.e. Loaded", f"`{NAME}` is read", "no `x`; did you mean `y`?"]
)
def test_a_sentence_that_fits_stays(text):
    assert headline(text) == (text, "")


def test_a_second_sentence_becomes_the_note():
    assert headline("it fails. Try `x.y`.") == ("it fails", "Try `x.y`.")


def test_long_names_lose_their_middles_and_the_sentence_keeps_its_end():
    message, note = headline(
        f"`{NAME}_a` is read after `a` waits on `{NAME}_b`, and so it is wrong"
    )
    assert message == (
        "`keys_and_values_...e_and_head_a` is read after `a` waits on "
        "`keys_and_values_...e_and_head_b`, and so it is wrong"
    )
    assert note == ""


@pytest.mark.parametrize("piece", ["got shapes (8, 128), ", "word ", "x"])
def test_foreign_text_is_kept_whole_in_the_note(piece):
    text = f"the code stopped with {piece * 300}"
    message, note = headline(text)
    assert len(message) <= LONGEST_MESSAGE and message.count("(") == message.count(")")
    assert note == text and message.startswith("the code stopped with")
