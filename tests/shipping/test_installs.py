"""Installs as users make them, outside the checkout. The git URL gives what is committed."""

import re
import shutil
import subprocess
import sys

import httpx
import pytest

from tests.labs.common import free_ports
from tests.support.commands import ROOT
from tests.support.waiting import eventually

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]

SELECTS = """from offerkit_kubernetes.dra import cel
print(cel.matches('["a"].exists(name, name == device.driver)', cel.facts("a", {})))"""


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """What to name to pip: without the extras, and with them."""
    folder = tmp_path_factory.mktemp("sources")
    run("git", "clone", "--quiet", ROOT, folder / "clone")
    for project in (".", "backends/http-parser"):
        run(sys.executable, "-mpip", "wheel", "--no-deps", "-w", folder, folder / "clone" / project)
    [wheel], [parser] = folder.glob("offerkit-*.whl"), folder.glob("http_parser-*.whl")
    url = f"git+file://localhost{folder}/clone"
    by_git = [
        f"http-parser @ {url}#subdirectory=backends/http-parser",
        f"offerkit[dra,mesos,postgres] @ {url}",
    ]
    return {
        "wheel": ([wheel], [parser, f"{wheel}[dra,mesos,postgres]"]),
        "git": ([f"offerkit @ {url}"], by_git),
    }


def serves_the_dashboard(offerkit, folder, *backend):
    command = [
        offerkit,
        "serve",
        *backend,
        "--listen",
        "127.0.0.1:0",
        "--state",
        folder / backend[1],
    ]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, code = re.search(r"(http://.*/)#(.*)", server.stdout.readline()).groups()
            http = httpx.Client(base_url=url, trust_env=False, timeout=30)
            assert "pages/dashboard.js" in http.get("/").text
            assert http.get("/pages/vendor/preact.js").is_success
            key = http.post("/v1/sign-in", json={"code": code}).json()["pass"]
            http.headers["Authorization"] = f"Bearer {key}"
            eventually(lambda: backend[1] == "mesos" or http.get("/v1/overview").json()["nodes"])
        finally:
            server.terminate()
    assert server.returncode == 0


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_an_install_simulates_and_serves(version, source, sources, tmp_path):
    if not (python := shutil.which(f"python{version}")):
        pytest.skip(f"python{version} is not on the path")
    run(python, "-mvenv", tmp_path / "env")
    offerkit, pip = tmp_path / "env/bin/offerkit", tmp_path / "env/bin/pip"
    for with_extras, named in enumerate(sources[source]):
        run(pip, "install", "--quiet", *named, cwd=tmp_path)
        assert "pretrain/worker/0" in run(offerkit, "demo", cwd=tmp_path)
        [package] = tmp_path.glob("env/lib/*/site-packages/offerkit")
        assert (package / "py.typed").exists()
        cluster, workload = (package / f"examples/{name}.yaml" for name in ("cluster", "workload"))
        files = ("--cluster", cluster, "--workload", workload, "--report", tmp_path / "out.html")
        run(offerkit, "simulate", *files, cwd=tmp_path)
        serves_the_dashboard(offerkit, tmp_path, "--backend", "fake", "--cluster", cluster)
        mesos = ("--backend", "mesos", "--master", f"127.0.0.1:{free_ports(1)}")
        nowhere = f"postgresql://127.0.0.1:{free_ports(1)}/state"
        shared = ("--backend", "fake", "--cluster", cluster, "--database", nowhere)
        copy = (offerkit, "copy-state", nowhere, tmp_path / "copy")
        if with_extras:
            assert "is away" in subprocess.run(copy, capture_output=True, text=True).stderr
            serves_the_dashboard(offerkit, tmp_path, *mesos)
            assert run(tmp_path / "env/bin/python", "-c", SELECTS, cwd=tmp_path) == "True\n"
        else:
            refused = subprocess.run([offerkit, "serve", *mesos], capture_output=True, text=True)
            assert "needs its extra" in refused.stderr
            for command in ((offerkit, "serve", *shared), copy):
                refused = subprocess.run(command, capture_output=True, text=True)
                assert 'run: pip install ".[postgres]"' in refused.stderr
    run(pip, "check")
