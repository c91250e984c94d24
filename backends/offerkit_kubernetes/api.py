"""Raw JSON to and from the API server, over the official client's credentials and connections.

The client's own calls build a model of every object, which costs five times the CPU.
"""

import os
import threading
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
import tenacity
import urllib3
from kubernetes import client, config
from kubernetes.client.rest import RESTClientObject

from offerkit.model.errors import InputError, OperationError
from offerkit.model.neighbours import DEFAULT_NAMESPACE
from offerkit_kubernetes.decoding import decode
from offerkit_kubernetes.settings import KubernetesSettings

Raw = dict[str, Any]

NO_ANSWER = 0
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class ApiError(OperationError):
    def __init__(self, status: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def in_doubt(self) -> bool:
        """A write may have been applied all the same."""
        return self.status == NO_ANSWER or self.status >= 500


def path_of(kind: str, namespace: str, *rest: str, api: str = "api/v1") -> str:
    steps = (quote(step, safe="") for step in (namespace, kind, *rest))
    return f"/{api}/namespaces/{'/'.join(steps)}"


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return min(error.retry_after, 60) if isinstance(error, ApiError) else 0


def _has_tried_enough(state: tenacity.RetryCallState) -> bool:
    """A 401 gets one more try, with credentials read anew."""
    return state.attempt_number >= (10 if _pause(state) else 2)


class Api:
    def __init__(self, settings: KubernetesSettings) -> None:
        self._settings = settings
        self._reloading = threading.Lock()
        self.namespace = DEFAULT_NAMESPACE
        self._load()

    def _load(self) -> None:
        settings, found = self._settings, client.Configuration()
        file = settings.kubeconfig or os.environ.get("KUBECONFIG")
        try:
            if not file and "KUBERNETES_SERVICE_HOST" in os.environ:
                config.load_incluster_config(found)
                namespace = _OWN_NAMESPACE.read_text().strip()
            else:
                config.load_kube_config(file, settings.context, found, persist_config=False)
                contexts, current = config.list_kube_config_contexts(file)
                chosen = next((c for c in contexts if c["name"] == settings.context), current)
                namespace = chosen["context"].get("namespace")
        except Exception as error:  # The loader lets out whatever its parsers raise.
            # Only the client's own messages are sure not to quote the file, with its token.
            cause = error if isinstance(error, config.ConfigException) else type(error).__name__
            raise InputError(
                f"cannot load the kubeconfig {file or '~/.kube/config'}: {cause}"
            ) from None
        self.namespace = settings.namespace or namespace or DEFAULT_NAMESPACE
        found.connection_pool_maxsize = settings.writers + 16
        self._configuration, self._pool = found, RESTClientObject(found).pool_manager

    def _request(
        self,
        method: str,
        path: str,
        body: bytes | None,
        kind: str,
        timeout: float | None,
        **options: Any,
    ) -> Any:
        configuration = self._configuration
        headers = {"Content-Type": kind, "Accept": "application/json", "User-Agent": "offerkit"}
        headers |= {auth["key"]: auth["value"] for auth in configuration.auth_settings().values()}
        limits = urllib3.Timeout(connect=5, read=timeout)
        url = configuration.host + path
        try:
            response = self._pool.urlopen(
                method,
                url,
                False,
                body=body,
                headers=headers,
                timeout=limits,
                retries=False,
                **options,
            )
            if response.status < 300:
                return response
            error = _error_of(response)
        except (urllib3.exceptions.HTTPError, OSError) as failure:
            raise ApiError(NO_ANSWER, f"no answer from the API server: {failure}") from None
        if error.status == 401:
            self._reload(configuration)
        raise error

    def _reload(self, refused: object) -> None:
        with self._reloading:
            if self._configuration is refused:
                try:
                    self._load()
                except InputError as error:  # The file may be in the middle of being replaced.
                    raise ApiError(401, str(error)) from None

    def _send(self, *arguments: Any, patient: bool = True, **options: Any) -> Any:
        not_processed = (401, 429) if patient else (401,)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, ApiError) and error.status in not_processed
            ),
            wait=_pause,
            stop=_has_tried_enough,
            reraise=True,
        )
        return retrying(self._request, *arguments, **options)

    def call(
        self,
        method: str,
        path: str,
        body: object = None,
        kind: str = "application/json",
        timeout: float = 30,
        *,
        patient: bool = True,
        **query: object,
    ) -> Raw:
        """Unless it is `patient`, a 429 is raised at once instead of being waited out."""
        content = None if body is None else msgspec.json.encode(body)
        url = _with_query(path, query)
        data = self._send(method, url, content, kind, timeout, patient=patient).data
        try:
            return decode(data)
        except msgspec.MsgspecError:
            raise ApiError(NO_ANSWER, "the answer is not from a Kubernetes API server") from None

    def find(self, path: str, timeout: float = 30) -> Raw | None:
        try:
            return self.call("GET", path, timeout=timeout)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def stream(self, path: str, timeout: float | None, **query: object) -> Any:
        """A urllib3 response that has not been read."""
        url = _with_query(path, query)
        return self._send("GET", url, None, "application/json", timeout, preload_content=False)


def _with_query(path: str, query: dict[str, object]) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given)}" if given else path


def _error_of(response: Any) -> ApiError:
    try:
        message = msgspec.json.decode(response.data)["message"]
    except (msgspec.MsgspecError, KeyError, TypeError):
        message = f"HTTP {response.status}"
    after = response.headers.get("Retry-After", "")
    pause = max(int(after), 0.1) if after.isdecimal() else float(response.status == 429)
    return ApiError(response.status, message, pause)
