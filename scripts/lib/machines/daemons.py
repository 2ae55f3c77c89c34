"""A real sshd and a real Slurm, each with its keys, settings and logs in a world's folder."""

import getpass
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from support.world import World, until

# The network namespace is the script's own, so these are free.
SSH_PORT, CONTROLLER_PORT, NODE_PORT = 2222, 6817, 6818

_SSHD = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
AuthorizedKeysFile {folder}/user.pub
PidFile none
AuthenticationMethods publickey
StrictModes no
PermitUserRC no
DisableForwarding yes
SetEnv {environment}
"""
_SSH = """
Host box
HostName 127.0.0.1
Port {port}
IdentityFile {folder}/user
IdentitiesOnly yes
UserKnownHostsFile {folder}/known
HostKeyAlias box
"""
# A requeued job waits for `cred_expire`. The node has room for two shards, whatever the machine has.
_SLURM = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.sock,cred_expire=10
StateSaveLocation={folder}/controller
SlurmdSpoolDir={folder}/node
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=8192
PartitionName=test Nodes=localhost Default=YES State=UP
"""


def output(world: World, *command: str) -> str:
    return subprocess.check_output(command, env=world.env, cwd=world.project, text=True, timeout=60).strip()


def listening() -> set[tuple[str, int]]:
    return {each.laddr for each in psutil.net_connections("tcp") if each.laddr and each.status == psutil.CONN_LISTEN}


@contextmanager
def _daemon(world: World, folder: Path, program: str, *arguments: str, ready: Path | int) -> Iterator[None]:
    """`ready` is the socket or port that it opens."""
    log = folder / f"{program}.log"
    with log.open("w") as file:
        command = [shutil.which(program) or program, *arguments]
        process = subprocess.Popen(command, env=world.env, stdin=subprocess.DEVNULL, stdout=file, stderr=file)

    def is_ready() -> bool:
        assert process.poll() is None, f"{program} has exited:\n{log.read_text()}"
        return ready.exists() if isinstance(ready, Path) else ("127.0.0.1", ready) in listening()

    try:
        until(is_ready, lambda: f"{program} to listen on {ready}:\n{log.read_text()}")
        yield
    finally:
        process.terminate()
        process.wait(30)


@contextmanager
def sshd(world: World, client_port: int) -> Iterator[None]:
    """In the world, `ssh box` then connects to `client_port`. A login has the world's HOME, but not its PATH."""
    folder = world.root / "ssh"
    folder.mkdir()
    for key in ("host", "user"):
        output(world, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(folder / key))
    environment = " ".join(f"{name}={value}" for name, value in world.env.items() if name not in ("PATH", "TERM"))
    world.write(folder / "known", f"box {(folder / 'host.pub').read_text()}")
    server = world.write(folder / "sshd_config", _SSHD.format(port=SSH_PORT, folder=folder, environment=environment))
    client = world.write(folder / "ssh_config", _SSH.format(port=client_port, folder=folder))
    # ssh looks for its settings in the account's real home, whatever HOME says.
    world.write(folder / "bin/ssh", f'#!/bin/sh\nexec {shutil.which("ssh")} -F {client} "$@"\n').chmod(0o755)
    world.env["PATH"] = f"{folder}/bin:{world.env['PATH']}"
    with _daemon(world, folder, "sshd", "-D", "-e", "-f", str(server), ready=SSH_PORT):
        yield


@contextmanager
def slurm(world: World) -> Iterator[None]:
    # Slurm resolves names with AI_ADDRCONFIG, under which glibc finds nothing while 127.0.0.1 is the only address.
    output(world, "ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    folder = world.root / "slurm"
    ports = {"controller_port": CONTROLLER_PORT, "node_port": NODE_PORT}
    settings = _SLURM.format(folder=folder, user=getpass.getuser(), **ports)
    world.env["SLURM_CONF"] = str(world.write(folder / "slurm.conf", settings))
    world.write(folder / "munge.key", os.urandom(128)).chmod(0o600)
    files = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munge = [f"--{option}={folder}/munge.{ending}" for option, ending in files.items()]
    # Without --force, munged refuses a socket that other users cannot reach.
    with (
        _daemon(world, folder, "munged", "--foreground", "--force", *munge, ready=folder / "munge.sock"),
        _daemon(world, folder, "slurmctld", "-D", ready=CONTROLLER_PORT),
        _daemon(world, folder, "slurmd", "-D", ready=NODE_PORT),
    ):
        yield
