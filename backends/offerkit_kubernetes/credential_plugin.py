"""Running a kubeconfig's `exec` plugin.

The official client hides a failed run, waits for ever on one that hangs, and runs the plugin for
every request in a token's last five minutes.
"""

import json
import logging
import os
import subprocess
import sys
from base64 import b64encode
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from kubernetes.config import ConfigException

log = logging.getLogger(__name__)

_LONGEST_RUN = 60.0
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _Answer(msgspec.Struct):
    status: _Status


class Issued(NamedTuple):
    user: dict[str, str]  # As the keys of a kubeconfig's user.
    expiry: float | None


def run_plugin(plugin: dict[str, Any], cluster: dict[str, Any], folder: Path) -> Issued:
    """Raises `ConfigException`, which never quotes the plugin's output."""
    name = f"the credential plugin {plugin['command']}"
    try:
        status = msgspec.json.decode(_output(plugin, cluster, folder), type=_Answer).status
    except subprocess.CalledProcessError as error:
        if error.stderr:
            log.warning("%s says: %s", name, error.stderr.decode(errors="replace").strip()[-500:])
        raise ConfigException(f"{name} exited with {error.returncode}") from None
    except subprocess.TimeoutExpired:
        raise ConfigException(f"{name} did not end in {_LONGEST_RUN:g} s") from None
    except OSError as error:
        raise ConfigException(f"{name} cannot be run: {error.strerror}") from None
    except msgspec.MsgspecError:
        raise ConfigException(f"{name} did not print an ExecCredential") from None
    user = {"token": status.token} if status.token else {}
    certificate, key = status.client_certificate_data, status.client_key_data
    if certificate and key:
        user["client-certificate-data"] = b64encode(certificate.encode()).decode()
        user["client-key-data"] = b64encode(key.encode()).decode()
    if not user:
        raise ConfigException(f"{name} gave neither a token nor a certificate with its key")
    expiry = status.expiration_timestamp
    return Issued(user, expiry.timestamp() if expiry else None)


def _output(plugin: dict[str, Any], cluster: dict[str, Any], folder: Path) -> bytes:
    interactive = plugin.get("interactiveMode") != "Never" and all(
        stream and stream.isatty() for stream in (sys.stdin, sys.stderr)
    )
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        extensions = {each["name"]: each["extension"] for each in cluster.get("extensions") or ()}
        spec["cluster"] = cluster | {"config": extensions.get(_CLUSTER_EXTENSION)}
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    variables = {each["name"]: each["value"] for each in plugin.get("env") or ()}
    return subprocess.run(
        [plugin["command"], *(plugin.get("args") or ())],
        cwd=folder,
        env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request, default=str)},
        stdin=None if interactive else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=None if interactive else subprocess.PIPE,
        timeout=None if interactive else _LONGEST_RUN,  # Someone may be logging in.
        check=True,
    ).stdout
