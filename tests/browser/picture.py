"""Takes the README's picture, of a real server on the fake backend."""

import shutil
import tempfile
import time
from pathlib import Path

import yaml
from playwright.sync_api import sync_playwright

from tests.browser.reading import visit
from tests.support.commands import ROOT
from tests.support.server import Server

A100 = {"resources": {"cpu": 64, "memory": "512Gi", "gpu": 8}, "gpu_model": "A100"}
T4 = {"resources": {"cpu": 32, "memory": "128Gi", "gpu": 4}, "gpu_model": "T4"}
NODES = [
    {"name": "a100-a", "count": 6, "labels": {"rack": "a"}, **A100},
    {"name": "a100-b", "count": 6, "labels": {"rack": "b"}, **A100},
    {"name": "t4", "count": 6, "labels": {"rack": "c"}, **T4},
]
QUEUES = [
    {"name": "research", "weight": 2, "guaranteed": {"gpu": 48}},
    {"name": "serving", "max": {"gpu": 16}},
    {"name": "default"},
]
# Its name, queue, model, count, GPUs each, and what else it has.
WORK = [
    ("finetune", "research", "A100", 9, 6, {"max_runtime": "45m"}),
    ("sweep", "default", "A100", 200, 1, {"parallelism": 21, "max_runtime": "2h"}),
    ("inference", "serving", "T4", 29, 0.5, {"restart": "always"}),
    ("pretrain", "research", "A100", 3, 8, {"min": 3, "topology": {"required": "rack"}}),
    ("reranker", "serving", "T4", 2, 1, {}),
]


def take(server):
    server.http.post("/v1/nodes/t4-5/cordon")
    for name, queue, model, count, gpu, more in WORK:
        resources = {"cpu": 6 * gpu, "memory": f"{int(24 * gpu)}Gi", "gpu": gpu}
        server.submit(name, queue=queue, gpu_models=[model], count=count, **resources, **more)
    time.sleep(12)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        visit(page, server)
        page.screenshot(path=ROOT / "docs/dashboard.png", full_page=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cluster = Path(folder, "cluster.yaml")
        cluster.write_text(yaml.safe_dump({"nodes": NODES}))
        server = Server(folder, "--backend", "fake", "--cluster", cluster, queues=QUEUES)
        try:
            take(server.start())
        finally:
            server.stop()
