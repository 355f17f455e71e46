"""A real Slurm of one node, on 127.0.0.1. To use it by hand until Ctrl-C: python tests/one_node_slurm.py FOLDER"""

import contextlib
import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

_PATH = f"{os.environ['PATH']}:/usr/sbin"
# A job in `urgent` has one in `main` requeued, and one in `spot` cancelled.
_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000 {gres}
PartitionName=main Nodes=ALL Default=YES
PartitionName=spot Nodes=ALL PreemptMode=CANCEL
PartitionName=urgent Nodes=ALL PriorityTier=2
PartitionName=closed Nodes=ALL State=DOWN
"""


def obstacle():
    """Why it cannot start here, if it cannot."""
    if not all(shutil.which(name, path=_PATH) for name in ("slurmctld", "slurmd", "sbatch")):
        return "Slurm is not installed; .ci/run installs it"
    with contextlib.suppress(OSError):
        if socket.gethostbyname(socket.gethostname()) == "127.0.0.1":
            return ""
    return "Slurm's daemons listen on the address of the host's name, which is not 127.0.0.1"


def _free_ports():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


@contextlib.contextmanager
def one_node_slurm(folder, *, gpus=0):
    """Yields the file for SLURM_CONF. Slurm hands out up to two `gpus`, which are only names."""
    assert not obstacle(), obstacle()
    for name in ("state", "spool"):
        (folder / name).mkdir(parents=True)
    conf, host, user = folder / "slurm.conf", socket.gethostname().partition(".")[0], getpass.getuser()
    conf.write_text(
        _CONF.format(folder=folder, host=host, user=user, ports=_free_ports(), gres=f"Gres=gpu:toy:{gpus}" * bool(gpus))
    )
    (folder / "gres.conf").write_text("".join(f"Name=gpu Type=toy File=/dev/{n}\n" for n in ("null", "zero")[:gpus]))
    env = os.environ | {"SLURM_CONF": str(conf), "PATH": _PATH}

    def wait_for(answer, *command):
        deadline = time.monotonic() + 60
        while (done := subprocess.run(command, env=env, capture_output=True, text=True)).stdout.strip() != answer:
            assert time.monotonic() < deadline, f"{done}\n{(folder / 'daemons.log').read_text()}"
            time.sleep(0.1)

    with contextlib.ExitStack() as stack:
        log = stack.enter_context((folder / "daemons.log").open("w"))
        for name in ("slurmctld", "slurmd"):
            daemon = subprocess.Popen([name, "-D"], env=env, stdout=log, stderr=log, start_new_session=True)
            stack.enter_context(daemon)
            stack.callback(daemon.kill)
        wait_for("idle", "sinfo", "--noheader", "--partition=main", "--format=%T")
        try:
            yield conf
        finally:
            subprocess.run(["scancel", f"--user={user}"], env=env)
            wait_for("", "squeue", "--noheader")


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), one_node_slurm(Path(sys.argv[1]).absolute()) as started:
        print(f"export SLURM_CONF={started}", flush=True)
        while True:
            time.sleep(60)
