"""A real Prometheus and its promtool."""

import subprocess
from contextlib import contextmanager

import httpx
import yaml

from tests.labs.common import INSTALLED, free_ports, unavailable
from tests.support.waiting import eventually


def _program(name):
    if not (path := INSTALLED / "prometheus/usr/bin" / name).exists():
        unavailable("Prometheus is not installed; run `make labs` on Debian or Ubuntu")
    return path


def promtool(*arguments, given=None):
    command = [_program("promtool"), *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def prometheus(folder, rules, urls):
    """Scrapes the servers as the job `offerkit`, and gives a function that calls its API."""
    targets = [{"targets": [url.removeprefix("http://") for url in urls]}]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(rules)],
        "scrape_configs": [{"job_name": "offerkit", "static_configs": targets}],
    }
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_ports(1)}"
    command = [
        _program("prometheus"),
        f"--config.file={folder / 'prometheus.yaml'}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        f"--web.listen-address={address}",
        "--log.level=warn",
    ]
    http = httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=60)

    def is_ready():
        assert process.poll() is None
        try:
            return http.get("/-/ready").is_success
        except httpx.TransportError:
            return False

    def call(route, **query):
        return http.get(f"/api/v1/{route}", params=query).raise_for_status().json()["data"]

    with http, subprocess.Popen(command) as process:
        try:
            eventually(is_ready, 60)
            yield call
        finally:
            process.kill()
