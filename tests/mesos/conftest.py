import pytest


@pytest.fixture
def framework(servers):
    def make(master, **settings):
        settings.setdefault("server", {"check_invariants_every": "100ms"})
        return servers(
            "--backend", "mesos", "--master", getattr(master, "address", master), **settings
        )

    return make


@pytest.fixture
def job(tmp_path):
    """Each start of an executor leaves a line, and it ends when a file appears."""

    class Job:
        fields = {
            "cpu": 1,
            "retries": 0,
            "command": f"echo $OFFERKIT_INDEX >> {tmp_path}/starts; "
            f"until [ -e {tmp_path}/end ]; do sleep 0.2; done",
        }
        end = (tmp_path / "end").touch

        def starts(self):
            return sorted((tmp_path / "starts").read_text().split())

    return Job()
