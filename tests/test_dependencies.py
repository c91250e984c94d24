import ast
import re
import sys
from configparser import ConfigParser
from importlib.metadata import packages_distributions

from tests.support.commands import ROOT

EXTRAS = {"offerkit": "postgres", "offerkit_kubernetes": "dra", "offerkit_mesos": "mesos"}


def names(requirements):
    return {re.match(r"[\w.-]+", line)[0].lower().replace("_", "-") for line in requirements}


def imported(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_third_party_import_is_declared():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    folders = dict(re.findall(r"(\w+) = (\S+)", setup["options"]["package_dir"]))
    providers, undeclared = packages_distributions(), set()
    for package, folder in folders.items():
        extra = setup["options.extras_require"].get(EXTRAS.get(package, ""), "")
        declared = names([*setup["options"]["install_requires"].split(), *extra.split()])
        modules = set(imported(ROOT / folder))
        assert "offerkit" in modules
        for module in modules - sys.stdlib_module_names - folders.keys():
            if not names(providers.get(module, ())) & declared:
                undeclared.add(f"{package} imports {module}")
    assert undeclared == set()
