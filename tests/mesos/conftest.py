import pytest


@pytest.fixture
def framework(servers):
    def make(master, **settings):
        settings.setdefault("server", {"check_invariants_every": "100ms"})
        return servers(
            "--backend", "mesos", "--master", getattr(master, "address", master), **settings
        )

    return make
