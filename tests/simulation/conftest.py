import pytest
import yaml

from offerkit import simulate

COLUMNS = "job_id,submission_time,duration,num_gpu"


class Files:
    """Writes a simulation's files."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        text = content if isinstance(content, str) else yaml.safe_dump_all(content)
        (self.folder / name).write_text(text, "utf-8")
        return self.folder / name

    def cluster(self, count=1, name="c.yaml", **resources):
        nodes = {"name": "n", "count": count, "resources": resources or {"gpu": 8, "cpu": 64}}
        return self.write(name, [{"nodes": [nodes]}])

    def jobs(self, *rows, columns=""):
        return self.write("jobs", "\n".join([f"{COLUMNS},{columns}", *rows]))

    def run(self, workload, cluster=None, settings=None, **options):
        config = self.write("s.yaml", [settings or {}])
        workload = self.write("w.yaml", workload) if isinstance(workload, list) else workload
        return simulate(cluster or self.cluster(), workload, config, **options)


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)
