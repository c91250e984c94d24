"""What `serve` and `simulate` say about their own files."""

from tests.support.commands import CONFIG, offerkit

NODES = "nodes:\n- name: n\n  resources: {memory: 512000}\n"


def test_serve_logs_its_doubts_and_names_the_line_of_a_refusal(tmp_path):
    cluster, config = tmp_path / "c.yaml", tmp_path / "s.yaml"
    cluster.write_text(NODES)
    config.write_text(
        "queues: [{name: default, max: {memory: 64}}]\n"
        f"server:\n  users:\n  - name: ann\n    token_file: {tmp_path / 'none'}\n"
    )
    files = ("--cluster", cluster, "--config", config, "--state", tmp_path / "state")
    done = offerkit("serve", "--backend", "fake", *files, "--listen", "127.0.0.1:0", status=2)
    assert f"{config}:1: queues[0].max.memory: 64 is that many bytes" in done.stderr
    assert f"{cluster}:3: nodes[0].resources.memory: 512000" in done.stderr
    assert f"offerkit: {config}:5: server.users[0].token_file: " in done.stderr


def test_a_comparison_warns_once_on_standard_error(tmp_path):
    (cluster := tmp_path / "c.yaml").write_text(NODES)
    files = ("--cluster", cluster, "--cluster", cluster, "--workload", CONFIG / "sweep.yaml")
    done = offerkit("simulate", *files)
    [line] = done.stderr.splitlines()
    assert line.endswith("512000 is that many bytes; did you mean 512000Mi?")
    assert "512000" not in done.stdout
