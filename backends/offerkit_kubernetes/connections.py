"""The pool of connections to the API server: its size, its TLS and its proxy."""

import re
import ssl
from typing import Any

import urllib3
from kubernetes.client.rest import RESTClientObject
from urllib3.util import create_urllib3_context

# For watches, the lease, dry runs and logs. A connection is opened only when it is needed.
_BESIDE_WRITERS = 64


def make_pool(configuration: Any, writers: int) -> urllib3.PoolManager:
    context = configuration.proxy_ssl_context = _tls_context(configuration)
    configuration.connection_pool_maxsize = writers + _BESIDE_WRITERS
    if configuration.proxy:
        # As with kubectl, the proxy resolves the name, which may be private to its network.
        configuration.proxy = re.sub("^socks5:", "socks5h:", configuration.proxy)
    pool: urllib3.PoolManager = RESTClientObject(configuration).pool_manager
    # Given the files too, each new connection would load them into the context that all share.
    pool.connection_pool_kw.update(
        ssl_context=context, ca_certs=None, cert_file=None, key_file=None
    )
    return pool


def _tls_context(configuration: Any) -> ssl.SSLContext:
    """Verifies the chain and the name, alike on every Python."""
    required = ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE
    context = create_urllib3_context(cert_reqs=required)
    # Python 3.13's strictness refuses older clusters' certificates, which lack key identifiers.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if configuration.ssl_ca_cert:
        context.load_verify_locations(configuration.ssl_ca_cert)
    else:
        context.load_default_certs()
    if configuration.cert_file:
        # With no password at all, OpenSSL would prompt for that of an encrypted key.
        context.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
    return context
