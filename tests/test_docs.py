"""The examples in the manual and in config/ work, and the reference leaves nothing out."""

import json
import re
import shlex
import shutil
from dataclasses import fields

import jsonschema
import pytest
import typer
import yaml

from offerkit import Client, simulate
from offerkit.cli.main import app
from offerkit.files.applications import ApplicationEntry, GroupEntry
from offerkit.files.clusters import read_cluster
from offerkit.files.settings import read_settings, settings_schema
from offerkit.files.workloads import read_workload
from offerkit.model.queues import QueueSettings
from tests.support.commands import CONFIG, ROOT, offerkit

PAGES = {p.name: p.read_text() for p in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}
READERS = {"cluster": read_cluster, "workload": read_workload, "settings": read_settings}
COMMANDS = typer.main.get_command(app).commands


def blocks(language, pages=PAGES):
    return [b for name in pages for b in re.findall(rf"```{language}\n(.*?)```", PAGES[name], re.S)]


def kind_of(text):
    first = next(yaml.safe_load_all(text))
    return "cluster" if "nodes" in first else "workload" if "executors" in first else "settings"


def test_every_example_file_is_read_and_suits_its_schema(tmp_path):
    files = [*CONFIG.glob("*.yaml"), *ROOT.glob("docker/**/*settings.yaml")]
    for text in (*blocks("yaml"), *(path.read_text() for path in files)):
        (tmp_path / "f.yaml").write_text(text)
        READERS[kind_of(text)](tmp_path / "f.yaml")
        schema = json.loads((CONFIG / f"schemas/{kind_of(text)}.json").read_text())
        for document in yaml.safe_load_all(text):
            jsonschema.validate(document, schema)
            with pytest.raises(jsonschema.ValidationError):
                jsonschema.validate(document | {"misspelt": 1}, schema)


@pytest.mark.parametrize("kind", READERS)
def test_the_schemas_are_current(kind):
    assert offerkit("schema", kind).stdout == (CONFIG / f"schemas/{kind}.json").read_text()


@pytest.mark.parametrize("name", ["dask", "torchrun"])
def test_the_example_jobs_start_whole_on_the_example_cluster(name):
    result = simulate(CONFIG / "cluster.yaml", CONFIG / f"{name}.yaml", CONFIG / "settings.yaml")
    assert {placement["start"] for placement in result["placements"]} == {0}
    assert result["pending"] == []


def test_the_python_examples_run(servers, monkeypatch):
    monkeypatch.chdir(ROOT)
    server = servers("--backend", "fake", "--cluster", CONFIG / "cluster.yaml").start()
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    assert len(blocks("python")) == 4
    for block in blocks("python"):
        exec(block, {"__name__": __name__})


@pytest.mark.parametrize(
    ("page", "state"), [("README.md", "pending"), ("getting-started.md", "killed")]
)
def test_the_first_steps_run_as_written(page, state, servers, tmp_path, monkeypatch):
    shutil.copytree(CONFIG, tmp_path / "config")
    monkeypatch.chdir(tmp_path)
    server = servers("--backend", "fake", "--cluster", "config/cluster.yaml").start()
    for line in "".join(blocks("sh", [page])).splitlines():
        assert server.run(*shlex.split(line)[1:]).stdout
    assert server.status("needs-h100")["state"] == state


def test_every_command_and_flag_that_is_shown_exists():
    for line in re.findall(r"(?m)(?:^ *|`)offerkit ([a-z]+ [^`\n]*)", "\n".join(PAGES.values())):
        name, *words = line.partition(" -- ")[0].split()
        if name in COMMANDS or any(word.startswith("--") for word in words):
            flags = {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
            assert {word for word in words if word.startswith("--")} <= flags, line


def test_the_settings_page_shows_the_defaults_and_every_key(tmp_path):
    (tmp_path / "s.yaml").write_text("".join(blocks("yaml", ["settings.md"])))
    assert read_settings(tmp_path / "s.yaml")[:3] == read_settings(None)[:3]
    plain = ("queues", "gpu_models")
    sections = [each.default for each in fields(settings_schema()) if each.name not in plain]
    for section in (*sections, QueueSettings):
        assert [f.name for f in fields(section) if f.name not in PAGES["settings.md"]] == []


def test_the_reference_has_every_key_command_route_and_metric(servers):
    keys = (*ApplicationEntry.model_fields, *GroupEntry.model_fields)
    assert [key for key in keys if f"`{key}`" not in PAGES["files.md"]] == []
    assert [name for name in COMMANDS if f"`{name}" not in PAGES["commands.md"]] == []
    methods = (name for name in vars(Client) if not name.startswith("_"))
    assert [name for name in methods if f"`{name}(" not in PAGES["python.md"]] == []
    server = servers("--backend", "fake", "--cluster", CONFIG / "cluster.yaml").start()
    paths = server.get("/openapi.json")["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert set(re.findall(r"`((?:GET|POST|DELETE) /\S*)`", PAGES["routes.md"])) == routes
    metrics = set(
        re.findall(r"# TYPE (offerkit_\w+(?<!_created)) ", server.http.get("/metrics").text)
    )
    assert set(re.findall(r"`(offerkit_\w+)`", PAGES["monitoring.md"])) == metrics


def test_links_lead_somewhere():
    for name, text in PAGES.items():
        folder = ROOT if (ROOT / name).exists() else ROOT / "docs"
        for target, anchor in re.findall(r"\]\(([^)#:]+)(?:#([^)]*))?\)", text):
            assert (folder / target).exists(), (name, target)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", (folder / target).read_text().lower())
                assert anchor in [h.replace("'", "").replace(" ", "-") for h in headings], anchor
