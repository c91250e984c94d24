"""A real Apache Mesos 1.11 master and agents on 127.0.0.1, for tests. See docs/testing.md."""

import argparse
import hashlib
import http.client
import json
import os
import platform
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

HERE = Path(__file__).resolve().parent
HOST = "127.0.0.1"
REQUIREMENT = (
    "mesos.scheduler===1.11.0.linux-x86_64 "
    "--hash=sha256:1d376f20bca6d05ee8b90c1c123a452b28753497ccc2f1c80ea3ac94c12e8f6e"
)
LIBRARY_SHA256 = "84d7ee9af27e912636b139de40257df1ee4f56c201de6bba834278aa1e8fd64c"

# The library links to these, but a plain-HTTP cluster never uses them. Functions
# are bound on first call, so only symbols whose address is taken must exist.
STUB_NAMES = [
    "libssl.so.1.0.0",
    "libcrypto.so.1.0.0",
    "libcurl.so.4",
    "libsasl2.so.2",
    "libapr-1.so.0",
    "libsvn_delta-1.so.1",
    "libsvn_subr-1.so.1",
]
STUB_VERSIONS = ["OPENSSL_1.0.0", "OPENSSL_1.0.1", "OPENSSL_1.0.2", "CURL_OPENSSL_3", "SASL2"]
STUB_SOURCE = """
void *_Py_NoneStruct, *PyExc_Exception, *PyExc_TypeError;
void *GENERAL_NAME_free, *PEM_read_bio_RSAPrivateKey, *PEM_read_bio_RSA_PUBKEY;
void *RSA_free, *X509_NAME_free;
int sasl_server_init(void) { return -1; }
const char *sasl_errstring(void) { return "this lab has no SASL"; }
"""

DEFAULT_AGENTS = [
    ("a1", "cpus:4;mem:4096;disk:10240;ports:[31000-31099]", "rack:r1;kind:cpu"),
    (
        "a2",
        "cpus:2;mem:2048;disk:10240;ports:[31100-31149,31160-31169];"
        "cpus(prod):2;mem(prod):2048;ports(prod):[31180-31199]",
        "rack:r2;kind:cpu",
    ),
    ("a3", "cpus:8;mem:16384;disk:10240;gpus:2;ports:[31200-31299]", "rack:r2;kind:gpu"),
]
MASTER_FLAGS = {
    "hostname": HOST,
    "registry": "replicated_log",
    "allocation_interval": "100ms",
    "agent_ping_timeout": "2secs",
    "max_agent_ping_timeouts": "3",
}
AGENT_FLAGS = {
    "registry": "in_memory",  # of the idle follower inside each agent process
    "launcher": "posix",
    "isolation": "posix/cpu,posix/mem",
    "switch_user": "false",
    "systemd_enable_support": "false",
    "http_command_executor": "true",
    "registration_backoff_factor": "50ms",
}


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


def download(library):
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        pip = [f"{scratch}/venv/bin/python", "-m", "pip", "--disable-pip-version-check", "-q"]
        subprocess.run([sys.executable, "-m", "venv", f"{scratch}/venv"], check=True)
        subprocess.run(
            [*pip, "install", "pip==23.2.1"], check=True
        )  # newer pips reject the version
        Path(scratch, "wanted.txt").write_text(REQUIREMENT)
        # pip checks the hash, unpacks and fails for want of a setup.py. --no-clean keeps the tree.
        result = subprocess.run(
            [*pip, "download", "--no-deps", "--no-clean", "-r", "wanted.txt"],
            cwd=scratch,
            env={**os.environ, "TMPDIR": scratch},
            capture_output=True,
            text=True,
        )
        found = next(Path(scratch).glob("pip-*/**/_scheduler.so"), None)
        if not found or sha256(found) != LIBRARY_SHA256:
            sys.exit(f"{result.stderr}\nmesos-lab: the download did not give the expected library")
        found.replace(library)


def install(args):
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which("g++"):
        sys.exit("mesos-lab: needs x86_64 Linux with gcc and g++")
    lib, programs = args.dir / "lib", args.dir / "bin"
    lib.mkdir(parents=True, exist_ok=True)
    if sha256(lib / "libmesos.so") != LIBRARY_SHA256:
        download(lib / "libmesos.so")
    (lib / "stub.map").write_text("".join(f"{name} {{}};\n" for name in STUB_VERSIONS))
    subprocess.run(
        ["gcc", "-xc", "-", "-shared", "-fPIC", "-Wl,--version-script=stub.map", "-o", "stub.so"],
        input=STUB_SOURCE,
        text=True,
        cwd=lib,
        check=True,
    )
    for name in STUB_NAMES:
        (lib / name).unlink(missing_ok=True)
        (lib / name).symlink_to("stub.so")
    shutil.rmtree(programs, ignore_errors=True)
    programs.mkdir()
    subprocess.run(
        [
            "g++",
            "-std=c++17",
            HERE / "launcher.cpp",
            "-o",
            programs / "mesos-master",
            f"-L{lib}",
            "-lmesos",
            "-ldl",
            f"-Wl,-rpath-link,{lib}",
            "-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,$ORIGIN/../lib",
        ],
        check=True,
    )
    for name in ("mesos-agent", "mesos-containerizer"):
        (programs / name).symlink_to("mesos-master")
    executor = programs / "mesos-executor"
    executor.write_text(
        f"#!{os.path.realpath(sys.executable)} -IS\n{(HERE / 'executor.py').read_text()}"
    )
    executor.chmod(0o755)


def is_ours(pid, state):
    """Pids are reused, so a process counts only if its environment points into this cluster."""
    try:
        return f"={state}/".encode() in Path(f"/proc/{pid}/environ").read_bytes()
    except OSError:
        return False


def running(state, name):
    pidfile = state / f"{name}.pid"
    pid = int(pidfile.read_text()) if pidfile.exists() else None
    return pid if pid and is_ours(pid, state) else None


def end(pids, state):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    while any(is_ours(pid, state) for pid in pids):
        time.sleep(0.01)


def nodes(state, names=()):
    if not (state / "nodes.json").exists():
        sys.exit("mesos-lab: no such cluster; run `up` first")
    known = json.loads((state / "nodes.json").read_text())
    if unknown := set(names) - set(known):
        sys.exit(f"mesos-lab: no node {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    return {name: env for name, env in known.items() if not names or name in names}


def port_is_free(port):
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
        return True


def free_ports(count):
    probes = [socket.create_server((HOST, 0)) for _ in range(count)]
    ports = [probe.getsockname()[1] for probe in probes]
    for probe in probes:
        probe.close()
    return ports


def is_ready(name, env):
    connection = http.client.HTTPConnection(HOST, int(env["LIBPROCESS_PORT"]), timeout=5)
    try:
        connection.request("GET", "/metrics/snapshot?timeout=1secs")
        metrics = json.load(connection.getresponse())
    except (OSError, ValueError, http.client.HTTPException):
        return False
    finally:
        connection.close()
    return bool(metrics.get("registrar/state_store_ms" if name == "master" else "slave/registered"))


def drop_dangling_runs(folder):
    """An agent that is killed as it collects a run leaves a link, on which 1.11 cannot recover."""
    for runs in folder.glob("agents/0/work/meta/slaves/*/frameworks/*/executors/*/runs"):
        if not (runs / "latest").exists():
            (runs / "latest").unlink(missing_ok=True)


def spawn(args, name, env):
    if not port_is_free(int(env["LIBPROCESS_PORT"])):
        sys.exit(f"mesos-lab: port {env['LIBPROCESS_PORT']} of {name} is in use")
    drop_dangling_runs(args.state / name)
    program = args.dir / "bin" / ("mesos-master" if name == "master" else "mesos-agent")
    with (args.state / f"{name}.log").open("ab") as log:
        child = subprocess.Popen(
            [program],
            env=env,
            cwd=args.state,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    (args.state / f"{name}.pid").write_text(str(child.pid))
    return child


def wait_until_ready(args, name, env, child):
    deadline = time.monotonic() + 60
    while not is_ready(name, env):
        if child.poll() is not None or time.monotonic() > deadline:
            tail = (args.state / f"{name}.log").read_text(errors="replace").splitlines()[-3:]
            cause = "in time" if child.poll() is None else f"but exited with {child.returncode}"
            sys.exit("\n".join([*tail, f"mesos-lab: {name} did not start {cause}"]))
        time.sleep(0.05)


def start(args):
    wanted = {
        name: env
        for name, env in nodes(args.state, args.names).items()
        if not running(args.state, name)
    }
    if env := wanted.pop("master", None):
        wait_until_ready(args, "master", env, spawn(args, "master", env))
    agents = {name: spawn(args, name, env) for name, env in wanted.items()}
    if running(args.state, "master"):  # an agent is ready once it has registered
        for name, child in agents.items():
            wait_until_ready(args, name, wanted[name], child)


def stop(args):
    pids = [running(args.state, name) for name in nodes(args.state, args.names)]
    end([pid for pid in pids if pid], args.state)


def flags_of(agent, given):
    """A key of the form NAME.KEY is for that agent alone."""
    split = ((*key.rpartition("."), value) for key, value in given)
    return {key: value for name, _, key, value in split if name in ("", agent)}


def up(args):
    state, agents = args.state, args.agent or DEFAULT_AGENTS
    names = ["master", *(agent[0] for agent in agents)]
    if not (args.dir / "bin" / "mesos-executor").exists():
        sys.exit("mesos-lab: run `install` first")
    if len(set(names)) < len(names):
        sys.exit("mesos-lab: agent names must differ from each other and from 'master'")
    if any(running(state, pidfile.stem) for pidfile in state.glob("*.pid")):
        sys.exit("mesos-lab: this cluster is up; run `down` first")
    down(args)
    shutil.rmtree(state, ignore_errors=True)
    state.mkdir(parents=True)
    ports = free_ports(len(names))
    ports[0] = args.port or ports[0]

    def environment(name, flags):
        flags = {"work_dir": str(state / name), **flags}
        return {
            "PATH": os.environ["PATH"],
            "LIBPROCESS_IP": HOST,
            "LIBPROCESS_NUM_WORKER_THREADS": "8",
            "LIBPROCESS_PORT": str(ports[names.index(name)]),
            "LAB_MASTER": f"master@{HOST}:{ports[0]}",
            **{f"MESOS_{key.upper()}": value for key, value in flags.items()},
        }

    plan = {
        "master": environment(
            "master", {**MASTER_FLAGS, **dict(args.master_flag), "num_slaves": "0"}
        )
    }
    for name, resources, attributes in agents:
        plan[name] = environment(
            name,
            {
                **AGENT_FLAGS,
                "hostname": name,
                "resources": resources,
                "attributes": attributes,
                "launcher_dir": str(args.dir / "bin"),
                "docker_store_dir": str(state / name / "images"),
                **flags_of(name, args.agent_flag),
            },
        )
    (state / "nodes.json").write_text(json.dumps(plan, indent=1))
    try:
        start(args)
    except BaseException:
        down(args)
        raise
    print(f"{HOST}:{ports[0]}")


def container_pids(state, agent="*"):
    """Containers outlive their agent. Each is a session whose leader the agent has recorded."""
    leaders = {
        pidfile.read_text().strip()
        for pidfile in state.glob(f"{agent}/agents/0/run/containers/*/pid")
    }
    for pid in (int(entry.name) for entry in Path("/proc").glob("[0-9]*")):
        try:
            if str(os.getsid(pid)) in leaders and is_ours(pid, state):
                yield pid
        except OSError:
            pass


def down(args):
    if (args.state / "nodes.json").exists():
        stop(args)
        while pids := list(container_pids(args.state)):
            end(pids, args.state)


def reboot(args):
    """An agent knows of a reboot by the boot id that it has stored."""
    stop(args)
    for name in args.names:
        while pids := list(container_pids(args.state, name)):
            end(pids, args.state)
        shutil.rmtree(args.state / name / "agents/0/run", ignore_errors=True)  # A tmpfs, as a rule.
        for stored in (args.state / name).glob("**/meta/boot_id"):
            stored.write_text("an earlier boot")
    start(args)


def status(args):
    print(
        json.dumps(
            {
                name: {
                    "address": f"{HOST}:{env['LIBPROCESS_PORT']}",
                    "pid": running(args.state, name),
                }
                for name, env in nodes(args.state).items()
            },
            indent=1,
        )
    )


def flag(text):
    key, value = text.split("=", 1)
    return key, value


def cluster(text):
    if not text.replace("-", "").replace("_", "").isalnum():
        raise ValueError(text)
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True, dest="command")
    for action, summary in [
        (install, "download Mesos and build the launcher"),
        (up, "start a fresh cluster and print the master's address"),
        (down, "end the cluster and its tasks; logs and sandboxes stay"),
        (stop, "SIGKILL the named nodes ('master' or an agent), as in a crash"),
        (start, "restart the named nodes with the state they had"),
        (reboot, "end the named agents and their tasks, and start them as after a reboot"),
        (status, "print each node's address and pid"),
    ]:
        command = commands.add_parser(action.__name__, help=summary, description=summary)
        command.set_defaults(action=action, names=(), cluster="default")
        command.add_argument("dir", metavar="DIR", type=lambda text: Path(text).resolve())
        if action is not install:
            command.add_argument(
                "--cluster", type=cluster, help="a name, to run several clusters from one DIR"
            )
        if action in (start, stop, reboot):
            command.add_argument("names", metavar="NODE", nargs="+")
        if action is up:
            command.add_argument(
                "--port", type=int, default=5050, help="the master's port; 0 picks a free one"
            )
            command.add_argument(
                "--agent", action="append", nargs=3, metavar=("NAME", "RESOURCES", "ATTRIBUTES")
            )
            for option in ("--master-flag", "--agent-flag"):
                command.add_argument(
                    option, action="append", default=[], type=flag, metavar="KEY=VALUE"
                )
    args = parser.parse_args()
    args.state = args.dir / "clusters" / args.cluster
    args.action(args)


if __name__ == "__main__":
    main()
