"""Who is answered, and which paths are taken. Every request goes to the server that the tests start."""

from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

import spinplan as sp
from spinplan.app.folder import inside, listing, values_or_files

SOCKET = "_nicegui_ws/socket.io/?EIO=4&transport=websocket"
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
UPGRADE["Sec-WebSocket-Key"] = "c3BpbnBsYW4gdGVzdGluZw=="


@pytest.fixture
def ask(server):
    def answer(path, **headers):
        with closing(HTTPConnection("127.0.0.1", server.port)) as connection:
            connection.request("GET", path, headers=headers)
            with connection.getresponse() as response:
                return response

    return answer


def test_the_printed_address_leads_to_the_page(server, ask):
    assert server.address.startswith("http://127.0.0.1:")
    assert len(server.token) >= 32
    page = ask(ask(f"/?token={server.token}").headers["Location"])
    assert (page.status, page.headers["Set-Cookie"]) == (200, None)
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]


def test_nothing_is_served_without_the_token(server, ask):
    almost = server.token[:-1]
    for path in ("/", "/?token=", f"/?token={almost}", "/?token=%C3%A9", f"/{almost}/", "/viewer.js", f"/{SOCKET}"):
        assert ask(path).status == 403, path
    assert ask(f"/{almost}/{SOCKET}", **UPGRADE).status == 403
    assert ask(f"/{server.token}/{SOCKET}", **UPGRADE).status == 101


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.test:{port}"},
        {"Host": "127.0.0.1"},
        {"Origin": "http://elsewhere.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused_even_with_the_token(server, ask, headers):
    headers = {name: value.format(port=server.port) for name, value in headers.items()}
    assert ask(f"/?token={server.token}", **headers).status == ask(f"/{server.token}/", **headers).status == 403
    assert ask(f"/{server.token}/{SOCKET}", **UPGRADE, **headers).status == 403


def test_the_folder_is_not_served(server, ask):
    assert ask(f"/{server.token}/own.py").status == ask(f"/{server.token}/viewer/none/0").status == 404


def test_a_port_that_is_taken_is_refused_in_words(server, command):
    assert "--port" in command.refused(f"app --port {server.port} --no-browser")


@pytest.fixture
def started(tmp_path, monkeypatch):
    """A working folder, some of whose entries lead out of it."""
    for folder in ("outside", "started/plain", "started/linking/deep"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "outside/times.txt").write_text("1,2,3")
    monkeypatch.chdir(tmp_path / "started")
    Path("times.txt").write_text("1,2,3")
    Path("image.nii").touch()
    for link in ("link.txt", "linking/deep/file", "image.json"):
        Path(link).symlink_to(tmp_path / "outside/times.txt")
    Path("door").symlink_to(tmp_path / "outside")
    Path("plain/back").symlink_to(tmp_path / "started/plain")


@pytest.mark.parametrize(
    "path",
    [
        "..",
        "../outside",
        "{outside}",
        "plain/../../outside",
        "link.txt",
        "door/new",
        "linking",
        "image.nii",
        "../x.mat:a",
    ],
)
def test_paths_that_lead_outside(started, tmp_path, path):
    with pytest.raises(sp.InputError, match="outside the folder"):
        inside(path.format(outside=tmp_path / "outside"))


def test_paths_that_stay_inside(started):
    assert inside(f" {Path('plain').absolute()} ") == inside("linking/../plain") == "plain"
    assert (inside("new/folder"), inside("a.mat:pa"), inside("-x")) == ("new/folder", "a.mat:pa", "./-x")
    assert [path for path, _ in listing(".")] == ["linking", "plain", "image.nii", "times.txt"]
    for odd in ("", "a\0b", "x" * 5000):
        with pytest.raises(sp.InputError):
            inside(odd)


def test_a_setting_names_only_files_inside(started):
    assert (values_or_files("1, 2"), values_or_files("times.txt")) == ([1, 2], "times.txt")
    with pytest.raises(sp.InputError, match="outside the folder"):
        values_or_files("times.txt,../outside/times.txt")
