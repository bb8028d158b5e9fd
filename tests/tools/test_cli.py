import os
import subprocess
import sys
from pathlib import Path

import pytest

from sparsewave.bundle.errors import InputError
from sparsewave.bundle.version import VERSION
from sparsewave.tools import cli


def execute(action, *argv):
    parser = cli.Parser("tool", "Does a thing.")
    parser.add_argument("files", nargs="*")
    parser.add_argument("--block-size", type=cli.positive_integer)
    parser.add_device_flags()
    return parser.execute(action, argv)


def parse(*argv):
    seen = []
    assert execute(seen.append, *argv) == 0
    return seen[0]


def write(path, contents=b"new", error=None):
    with cli.output_file(str(path)) as stream:
        stream.write(contents)
        if error:
            raise error


@pytest.mark.parametrize("argv", ["--block-size 8", "-block-size 8", "-block-size=8"])
def test_one_dash_or_two(argv):
    assert parse(*argv.split()).block_size == 8


def test_two_dashes_end_the_flags():
    assert parse("--", "-block-size").files == ["-block-size"]


@pytest.mark.parametrize(
    "flag, text", [("--help", "--block-size"), ("-help", "Does a thing."), ("-version", VERSION)]
)
def test_help_and_version(capsys, flag, text):
    assert execute(pytest.fail, flag) == 0
    output = capsys.readouterr().out
    assert text in output
    assert "helpfull" not in output


@pytest.mark.parametrize("argv", ["--nonsense", "--block", "--block-size=0", "--block-size=x"])
def test_a_bad_flag_is_one_line(capsys, argv):
    assert execute(pytest.fail, argv) == cli.USAGE_ERROR
    (line,) = capsys.readouterr().err.splitlines()
    assert argv.partition("=")[0] in line


@pytest.mark.parametrize(
    "error, status, message",
    [
        (InputError("bad input"), 1, "bad input"),
        (FileNotFoundError(2, "No such file", "a.mtx"), 1, "a.mtx: No such file"),
        (MemoryError(), 1, "out of memory"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_a_failure_is_one_line(capsys, error, status, message):
    def fail(_):
        raise error

    assert execute(fail) == status
    assert capsys.readouterr().err == f"tool: error: {message}\n"


def test_a_closed_pipe_is_one_line():
    script = (
        "from sparsewave.tools import cli\n"
        "cli.exit_with(lambda argv: cli.Parser('tool', '').execute(print, argv))"
    )
    reader, writer = os.pipe()
    os.close(reader)
    child = subprocess.run([sys.executable, "-c", script], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert child.returncode == 141
    assert child.stderr == b"tool: error: the reader closed the output pipe\n"


def test_relative_paths_under_bazel_run(tmp_path, monkeypatch):
    monkeypatch.setenv("BUILD_WORKING_DIRECTORY", str(tmp_path))
    before = Path.cwd()
    assert execute(lambda _: write("out")) == 0
    assert (tmp_path / "out").read_bytes() == b"new"
    assert Path.cwd() == before


def test_a_failed_write_keeps_the_old_file(tmp_path):
    write(tmp_path / "out", b"old")
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "out", error=KeyboardInterrupt())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_links_and_permissions_survive_a_write(tmp_path):
    (tmp_path / "out").touch(0o600)
    (tmp_path / "link").symlink_to("out")
    write(tmp_path / "link")
    assert (tmp_path / "out").read_bytes() == b"new"
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o600


def test_pipes_and_standard_output_are_written_in_place(tmp_path, capsys):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write(tmp_path / "pipe")
    assert os.read(reader, 9) == b"new"
    os.close(reader)
    write("-")
    assert capsys.readouterr().out == "new"


@pytest.mark.parametrize("name", ["missing/out", "missing/", "."])
def test_a_bad_output_path_is_named(tmp_path, capsys, name):
    assert execute(lambda _: write(f"{tmp_path}/{name}")) == 1
    assert str(tmp_path / name) in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_version_names_the_toolchain_or_its_absence(capsys, monkeypatch):
    from sparsewave.compiler.ir import bindings

    execute(pytest.fail, "--version")
    assert bindings.TOOLCHAIN.project in capsys.readouterr().out
    monkeypatch.setitem(sys.modules, bindings.__name__, None)
    assert execute(pytest.fail, "--version") == 0
    assert "no compiler" in capsys.readouterr().out
