"""The real Helm, run on the chart."""

import json
import subprocess

import yaml

from tests.labs.common import INSTALLED, unavailable
from tests.support.commands import ROOT

HELM = INSTALLED / "helm/bin/helm"
CHART = ROOT / "docker/chart"
TOKEN = "a-token-for-the-tests"
DATABASE = {"url": "postgresql://offerkit@127.0.0.1/offerkit"}


def need_helm():
    if not HELM.exists():
        unavailable("Helm is not installed: `make labs` needs micromamba")


def helm(*arguments, **values):
    """It gives a token, unless `values` have their own."""
    need_helm()
    text = json.dumps({"token": {"value": TOKEN}} | values)
    command = [HELM, *arguments, CHART, "--values=-"]
    return subprocess.run(command, input=text, capture_output=True, text=True)


def template(release="offerkit", namespace="offerkit", **values):
    done = helm("template", release, f"--namespace={namespace}", **values)
    assert done.returncode == 0, done.stderr
    return done.stdout


def objects(text):
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text)}


def apply(lab, text, *flags):
    path = lab.folder / "rendered.yaml"
    path.write_text(text)
    return lab.kubectl("apply", "-f", path, "--validate=strict", "--warnings-as-errors", *flags)
