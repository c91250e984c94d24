"""A stand-in DRA driver for the lab's kubelet. It prepares every claim and hands over no device."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

REGISTRATION = "pluginregistration.Registration"
SERVICE = "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin"


def _field(number, value):
    """One length-delimited protobuf field, of under 128 bytes."""
    return bytes([number << 3 | 2, len(value)]) + value


def _fields(data):
    """The numbers and values of a message whose fields are all length-delimited."""
    rest = iter(data)
    for tag in rest:
        size = 0
        for place, byte in enumerate(rest):
            size |= (byte & 127) << 7 * place
            if byte < 128:
                break
        yield tag >> 3, bytes(next(rest) for _ in range(size))


class DraPlugin:
    """`prepared` and `unprepared` have the claims' names, in the order of the kubelet's calls."""

    def __init__(self, lab, driver="gpu.nvidia.com"):
        self.driver, self.prepared, self.unprepared = driver, [], []
        # The node sees run/node/lib as /var/lib.
        self._socket = lab.folder / f"run/node/lib/kubelet/plugins_registry/{driver}.sock"
        self._registered = threading.Event()
        self._server = grpc.server(ThreadPoolExecutor(4))

    def __enter__(self):
        self._serve(REGISTRATION, GetInfo=self._info, NotifyRegistrationStatus=self._notified)
        self._serve(
            SERVICE,
            NodePrepareResources=lambda request, _: self._answer(request, self.prepared),
            NodeUnprepareResources=lambda request, _: self._answer(request, self.unprepared),
        )
        self._server.add_insecure_port(f"unix://{self._socket}")
        self._server.start()
        if not self._registered.wait(60):
            self.__exit__()
            raise TimeoutError("the kubelet did not register the plugin")
        return self

    def __exit__(self, *error):
        self._server.stop(0).wait()
        self._socket.unlink(missing_ok=True)

    def _serve(self, service, **methods):
        calls = {name: grpc.unary_unary_rpc_method_handler(call) for name, call in methods.items()}
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service, calls)]
        )

    def _info(self, request, context):
        # With no endpoint, the kubelet uses this same socket.
        return (
            _field(1, b"DRAPlugin") + _field(2, self.driver.encode()) + _field(4, b"v1.DRAPlugin")
        )

    def _notified(self, request, context):
        self._registered.set()
        return b""

    def _answer(self, request, names):
        claims = [dict(_fields(claim)) for _, claim in _fields(request)]  # 2 is uid, 3 is name.
        names.extend(claim[3].decode() for claim in claims)
        return b"".join(_field(1, _field(1, claim[2]) + _field(2, b"")) for claim in claims)
