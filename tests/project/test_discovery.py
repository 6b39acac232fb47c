import os
import random
import subprocess

from tests.command_line import BAD, Folder


def listed(folder, *arguments, **options):
    lines = folder.run("check", "--show-files", *arguments, **options).stdout.splitlines()
    return [os.path.relpath(line, folder.path) for line in lines]


def with_files(root, names, **others):
    return Folder(root, dict.fromkeys(names.split(), BAD) | others)


def test_it_leaves_out_what_git_does(tmp_path):
    names = (
        "a.py top.py sub/top.py sub/a_gen.py sub/keep_gen.py out/a.py out/keep_gen.py sub/out.py"
    )
    folder = with_files(
        tmp_path, f"{names} sub/deep/local.py local.py own.py wide/a.py wide/in/b.py"
    )
    folder.write("wide/in/c_gen.py", BAD)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    folder.write(
        ".gitignore", "# note\n/top.py\r\n*_gen.py\n!keep_gen.py\nout/\nwide/*\n!wide/in/\n"
    )
    folder.write("sub/.gitignore", "local.py\n")
    folder.write(".git/info/exclude", "own.py\n")
    command = ["git", "ls-files", "--others", "--exclude-standard", "*.py"]
    by_git = sorted(subprocess.check_output(command, cwd=tmp_path, text=True).split())
    assert listed(folder) == by_git
    assert listed(folder, cwd="sub") == [name for name in by_git if name.startswith("sub/")]
    assert "own.py" in listed(folder, "--no-respect-gitignore")
    assert listed(folder, "out", "top.py") == ["out/a.py", "out/keep_gen.py", "top.py"]


def test_environments_and_checkpoints_are_left_out(tmp_path):
    names = "k.py k.ipynb k.txt .venv/a.py env/a.py env/pyvenv.cfg .ipynb_checkpoints/k.ipynb"
    assert listed(with_files(tmp_path, names)) == ["k.ipynb", "k.py"]


def test_exclusions_spare_named_paths_unless_forced(tmp_path):
    folder = with_files(tmp_path, "k.py gen/a.py src/gen/b.py src/c.py .venv/d.py")
    folder.write("pyproject.toml", '[tool.pallint]\nexclude = ["gen"]\n')
    assert listed(folder) == ["k.py", "src/c.py"]
    assert listed(folder, "gen", "src/gen/b.py") == ["gen/a.py", "src/gen/b.py"]
    assert listed(folder, "--force-exclude", "gen", "src/gen/b.py", ".venv/d.py", "k.py") == [
        "k.py"
    ]
    assert listed(folder, "--exclude", "./src,k.py") == ["gen/a.py"]
    assert listed(folder, "--extend-exclude", str(tmp_path / "src")) == ["k.py"]


def test_links_cycles_and_pipes_are_harmless(tmp_path):
    folder = with_files(tmp_path / "project", "sub/k.py ../outside.py")
    for name, target in {"sub/up": "..", "loop.py": "loop.py", "gone.py": "nowhere.py"}.items():
        (folder.path / name).symlink_to(target)
    (folder.path / "again.py").symlink_to("sub/k.py")
    (folder.path / "linked.py").symlink_to("../outside.py")
    os.mkfifo(folder.path / "pipe.py")
    assert listed(folder, ".", "sub") == ["linked.py", "sub/k.py"]
    assert "pipe.py is not a regular file" in folder.run("check", "pipe.py").stderr


def test_random_ignore_files_agree_with_git(tmp_path):
    chance = random.Random(0)
    paths = ["a.py", "b.py", "a/a.py", "a/b/a.py", "a/b/c d.py", "b/a/b.py", "b/#.py", "b/a/a/a.py"]
    pieces = ["a", "b", "*", "**", "*.py", "a.py", "?", "[^a].py", "[a-b]", "c\\ d.py", "\\#.py"]

    def pattern():
        middle = "/".join(chance.choices(pieces, k=chance.choice([1, 1, 2, 3])))
        return chance.choice(["", "", "!", "/", "!/"]) + middle + chance.choice(["", "", "/", " "])

    folder = Folder(tmp_path, {f"{n}/{path}": "" for n in range(150) for path in paths})
    for n in range(150):
        folder.write(f"{n}/.gitignore", "\n".join(pattern() for _ in range(4)))
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    command = ["git", "ls-files", "--others", "--exclude-standard", "*.py"]
    by_git = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert set(listed(folder)) == set(by_git)
