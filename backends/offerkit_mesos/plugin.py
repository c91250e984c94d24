"""The entry point `mesos`. It loads without the extra, so that it can say how to install that."""

from collections.abc import Sequence
from importlib.util import find_spec

from offerkit.backend import Backend, Plugin
from offerkit.model.errors import InputError, OperationError
from offerkit.model.nodes import Node
from offerkit_mesos.settings import MesosSettings

INSTALL = 'pip install ./backends/http-parser ".[mesos]"'


def _create(settings: MesosSettings, nodes: Sequence[Node] | None) -> Backend:
    if not all(map(find_spec, ("pymesos", "google", "google.protobuf"))):
        raise OperationError(
            f"the mesos backend needs its extra; in offerkit's folder, run: {INSTALL}"
        )
    from offerkit_mesos.backend import MesosBackend

    if nodes is not None:
        raise InputError("--cluster does not apply to the mesos backend")
    return MesosBackend(settings)


plugin = Plugin(create=_create, settings=MesosSettings)
