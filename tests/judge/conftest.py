import contextlib

import pytest

from tests.judge.court import Court


@pytest.fixture(scope="session")
def court():
    with contextlib.closing(Court()) as opened:
        yield opened
