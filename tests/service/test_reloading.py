import os
import sys

import pytest

from tests.support.waiting import eventually

# Python runs it at the server's start. It stands in for a fault that nobody has found yet.
FAULTY_READER = """
import offerkit.files.settings as settings

real = settings.read_settings

def faulty(path):
    if "hunter2" in (text := path.read_text()):
        raise KeyError(text)
    return real(path)

settings.read_settings = faulty
"""
ODD_FILES = [
    b"server: {users: [{name: u, token_file: PIPE}]}",
    b"server: {users: [{name: u, token_file: FOLDER}]}",
    b'server: {users: [{name: u, token_file: "a\\0b"}]}',
    b'server: {users: [{name: u, token_file: "a\\ud800b"}]}',
    b"server: {users: [{name: u, token_file: " + b"x" * 5000 + b"}]}",
    b"server: {max_executors: " + b"9" * 5000 + b", log_level: 1}",
    b"server: &a {users: [*a]}",
    b"[" * 10_000,
    b"\xff\xfe\0\0",
]


def weight(server):
    return server.get("/v1/queues")["queues"][0]["weight"]


def refuses(server, content):
    refusals = server.log.count("old settings stay in force")
    server.config.write_bytes(content)
    eventually(lambda: server.log.count("old settings stay in force") > refusals)
    assert weight(server) == 2


def still_reloads(server):
    server.write("settings.yaml", {"queues": [{"name": "default", "weight": 3}]})
    eventually(lambda: weight(server) == 3)


@pytest.fixture
def server(fake):
    return fake(queues=[{"name": "default", "weight": 2}])


def test_an_unexpected_error_is_logged_without_its_text_and_reloading_goes_on(server, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAULTY_READER)
    server.env["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *sys.path])
    refuses(server.start(), b"# hunter2")
    assert "KeyError" in server.log
    assert "sitecustomize.py:8" in server.log
    assert "hunter2" not in server.log
    still_reloads(server)


def test_odd_files_leave_the_old_settings_and_reloading_goes_on(server, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    server.start()
    for content in ODD_FILES:
        paths = content.replace(b"PIPE", bytes(tmp_path / "pipe"))
        refuses(server, paths.replace(b"FOLDER", bytes(tmp_path)))
    assert "internal error" not in server.log
    still_reloads(server)


def test_a_token_file_may_come_after_the_settings_that_name_it(server, tmp_path):
    """Kubernetes updates a pod's ConfigMap and its Secret apart."""
    server.start()
    user = {"name": "late", "token_file": str(tmp_path / "late.token")}
    server.write("settings.yaml", {"server": {"users": [user]}})
    eventually(lambda: "old settings stay in force" in server.log)
    (tmp_path / "late.token").write_text("late")
    eventually(lambda: server.client("late").get("/v1/queues").is_success)
