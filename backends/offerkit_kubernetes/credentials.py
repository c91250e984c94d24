"""Where the API server is and who we are to it, read anew when that lapses or is refused."""

import math
import os
import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kubernetes import client, config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from offerkit.model.errors import InputError
from offerkit_kubernetes.connections import make_pool
from offerkit_kubernetes.credential_plugin import run_plugin
from offerkit_kubernetes.settings import KubernetesSettings
from offerkit_kubernetes.wire import Wire

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_BETWEEN_RENEWALS = 2.0  # Or every refused request would run the plugin.
_HEADERS_LAST = 1.0  # The client refreshes a token minutes early, and is slow to ask.


class Access:
    """One reading of the kubeconfig or the service account."""

    def __init__(
        self,
        configuration: Any,
        writers: int,
        namespace: str | None,
        impersonation: tuple[tuple[str, str], ...] = (),
        expiry: float = math.inf,
    ) -> None:
        self.wire = Wire(make_pool(configuration, writers), configuration.host)
        self.namespace = namespace
        self.expiry = expiry
        self._configuration = configuration
        self._impersonation = impersonation
        self._headers = ""
        self._headers_until = 0.0

    def headers(self) -> str:
        """As lines. Raises `InputError` if the client cannot refresh its token."""
        if (now := time.monotonic()) >= self._headers_until:
            self._headers = self._make_headers()
            self._headers_until = now + _HEADERS_LAST
        return self._headers

    def _make_headers(self) -> str:
        try:
            tokens = list(self._configuration.auth_settings().values())
        except Exception as error:
            raise InputError(f"cannot refresh the token: {_cause(error)}") from None
        lines = ""
        for name, value in (*((t["key"], t["value"] or "") for t in tokens), *self._impersonation):
            value = value.strip()  # A token's file may end with a newline.
            if not value.isprintable():
                raise InputError(f"the {name} header would hold a control character")
            lines += f"{name}: {value}\r\n"
        return lines


class Credentials:
    """A renewal that fails leaves the last access in place, and its cause in `trouble`."""

    def __init__(self, settings: KubernetesSettings) -> None:
        self._settings = settings
        self._renewing = threading.Lock()
        self._renew_after = 0.0
        self._access = _load(settings)
        self.trouble: str | None = None

    def close(self) -> None:
        self._access.wire.close()

    def current(self) -> Access:
        access = self._access
        if time.time() >= access.expiry:
            self.renew(access)
        return self._access

    def renew(self, spent: Access) -> None:
        with self._renewing:
            if self._access is not spent or time.monotonic() < self._renew_after:
                return
            try:
                self._access, self.trouble = _load(self._settings), None
            except InputError as error:
                self.trouble = str(error)
            self._renew_after = time.monotonic() + _BETWEEN_RENEWALS


def _cause(error: Exception) -> str:
    """Only the client's own messages are sure not to quote the file, with its token."""
    plain = isinstance(error, config.ConfigException | ImportError)
    return str(error) if plain else type(error).__name__


def _load(settings: KubernetesSettings) -> Access:
    file = settings.kubeconfig or os.environ.get("KUBECONFIG")
    try:
        if not file and "KUBERNETES_SERVICE_HOST" in os.environ:
            return _from_service_account(settings)
        return _from_kubeconfig(settings, file or config.KUBE_CONFIG_DEFAULT_LOCATION)
    except Exception as error:  # The loader lets out whatever its parsers raise.
        raise InputError(
            f"cannot load the kubeconfig {file or '~/.kube/config'}: {_cause(error)}"
        ) from None


def _from_service_account(settings: KubernetesSettings) -> Access:
    found = client.Configuration()
    config.load_incluster_config(found)
    return Access(found, settings.writers, _OWN_NAMESPACE.read_text().strip())


def _from_kubeconfig(settings: KubernetesSettings, file: str) -> Access:
    merged = KubeConfigMerger(file).config
    if merged is None:
        raise config.ConfigException("there is no such file")
    loader = KubeConfigLoader(merged, settings.context, config_base_path=None)
    context = loader.current_context["context"]
    cluster = merged["clusters"].get_with_name(context["cluster"])["cluster"].value
    entry = merged["users"].get_with_name(context.get("user"), safe=True)
    user = entry["user"].value if entry else {}
    impersonation, expiry = _impersonation(user), math.inf
    # The loader shares `user`, and so finds the plugin's answer in place of the plugin.
    plugin = user.pop("exec", None)
    if plugin and not any(map(user.get, ("token", "tokenFile", "auth-provider"))):
        issued = run_plugin(plugin, cluster, Path(entry.path).absolute().parent)
        user.update(issued.user)
        # If it has passed already, a clock is wrong, and only a refusal can tell.
        if issued.expiry and issued.expiry > time.time():
            expiry = issued.expiry
    found = client.Configuration()
    loader.load_and_set(found)
    if proxy := cluster.get("proxy-url"):  # Older clients ignore it.
        found.proxy = proxy
    return Access(found, settings.writers, context.get("namespace"), impersonation, expiry)


def _impersonation(user: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    """The official client ignores these keys, and would act as the stronger identity."""
    wanted = {
        "User": [user["as"]] if user.get("as") else [],
        "Uid": [user["as-uid"]] if user.get("as-uid") else [],
        "Group": user.get("as-groups") or [],
    }
    for key, values in (user.get("as-user-extra") or {}).items():
        wanted[f"Extra-{quote(key, safe='')}"] = values
    if not all(isinstance(values, list) for values in wanted.values()):
        raise config.ConfigException("as-groups and each value of as-user-extra must be a list")
    if any(wanted.values()) and not wanted["User"]:
        raise config.ConfigException("as-uid, as-groups and as-user-extra need `as`")
    return tuple(
        (f"Impersonate-{name}", str(value)) for name, values in wanted.items() for value in values
    )
