import contextlib

import pytest

from tests.judge.child_process import JudgeProcess


@pytest.fixture(scope="session")
def judge_process():
    with contextlib.closing(JudgeProcess()) as opened:
        yield opened
