from pallint.trace.plan.entries import _outermost_imported
from pallint.worker.process.frames import statements


def test_reading_a_users_file_does_not_repeat_pythons_warnings(tmp_path, recwarn):
    (file := tmp_path / "kernels.py").write_text('from . import other\npattern = "\\+"\n')
    assert len(statements(str(file))) == 2
    assert _outermost_imported(str(file), str(tmp_path.parent)) == tmp_path
    assert not recwarn.list
