import base64

import pytest

from sluice.tui.clipboard import copy

TEXT = "echo 日本語 " + "x" * 200


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a stand-in for a clipboard program on an otherwise empty PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))
    for variable in "SSH_CONNECTION", "SSH_TTY", "WAYLAND_DISPLAY":
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("DISPLAY", ":none")

    def install(name, status=0):
        (tmp_path / name).write_text(f'#!/bin/sh\n/bin/cat > "$0.got"\nexit {status}\n')
        (tmp_path / name).chmod(0o700)
        return tmp_path / f"{name}.got"

    return install


async def test_success_is_claimed_when_the_desktop_took_it(program, home):
    got, written = program("xclip"), []
    assert await copy(TEXT, written.append, home) == "Copied 209 characters to the clipboard."
    assert (got.read_text(), written) == (TEXT, [])


@pytest.mark.parametrize("over_ssh", [False, True])
async def test_otherwise_every_route_is_tried_and_a_file_is_offered(program, home, monkeypatch, over_ssh):
    program("xclip", status=0 if over_ssh else 1)
    got, written = program("tmux"), []
    monkeypatch.setenv("TMUX", "stand-in")
    monkeypatch.setenv("SSH_TTY", "x" * over_ssh)
    said, file = await copy(TEXT, written.append, home), home.cache / "copy.txt"
    assert "Copied" not in said
    assert "tmux" in said and str(file) in said
    assert written == [f"\x1b]52;c;{base64.b64encode(TEXT.encode()).decode()}\x07"]
    assert got.read_text() == file.read_text() == TEXT
    assert file.stat().st_mode & 0o077 == 0


async def test_a_placeholder_in_the_copy_is_pointed_out(program, home):
    program("xclip")
    assert "placeholder" in await copy("export KEY=[redacted:0123456789]", [].append, home)
