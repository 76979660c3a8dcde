"""The peers' configurations, and how to run a benchmark under one."""

from __future__ import annotations

import json
import math
import os
import re
import subprocess
from dataclasses import dataclass, field

PEERS: str = os.environ.get("PEERS", os.path.expanduser("~/.cache/gompi-peers"))

# Microseconds per call, by size in bytes.
Times = dict[int, float]


# The exit status of timeout, and of mpi_reduce_bench at its limit.
TIMED_OUT: int = 124


@dataclass(frozen=True)
class Run:
    """What one run of a benchmark gave. One that fails may have timed some sizes."""

    times: dict[str, Times]  # by operation, or under "" for lines that name none
    failure: str  # empty after success
    timed_out: bool

    def of(self, operation: str) -> Times:
        return self.times.get(operation) or self.times.get("", {})


def count(text: str) -> int:
    """Parses an argument that is 1 or more."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def run(command: list[str], env: dict[str, str], seconds: float, operations: int = 1) -> Run:
    """Runs a benchmark that prints JSON lines, for at most so many seconds for each operation."""
    limited = ["timeout", "--foreground", "-k", "2", str(seconds * operations), *command]
    done = subprocess.run(
        limited, env=os.environ | env, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    times: dict[str, Times] = {}
    # A library's own messages can share a line with a result.
    for text in re.findall(r'\{".*\}', done.stdout):
        row = json.loads(text)
        times.setdefault(row.get("collective", ""), {})[row["bytes"]] = row["us"]
    failure = ""
    if done.returncode == TIMED_OUT:
        failure = f"stopped after {seconds:g} s"
    elif done.returncode:
        errors = done.stderr.strip()
        # The launcher's own report of an abort would push the program's reason out of the excerpt.
        reason = "wrong result" if ": wrong result" in errors else f"exit status {done.returncode}"
        failure = f"{reason}\n{errors[-1000:]}".strip()
    return Run(times, failure, done.returncode == TIMED_OUT)


@dataclass(frozen=True)
class Peer:
    """One library in one configuration."""

    name: str
    installation: str
    flags: str
    env: dict[str, str] = field(default_factory=dict)

    def program(self, name: str) -> str:
        return f"{PEERS}/{self.installation}/bin/{name}"

    def installed(self) -> bool:
        return os.path.exists(self.program("nccl_bench" if self.installation == "nccl" else "mpi_reduce_bench"))

    def run(self, ranks: int, args: list[str], seconds: float, operations: int = 1) -> Run:
        """Runs the peer's benchmark with args, which name so many operations."""
        if self.installation == "nccl":
            env = self.env | (NCCL_MANY_RANKS if ranks > 2 else {})
            return run([self.program("nccl_bench"), str(ranks), *self.flags.split(), *args], env, seconds)
        crowded = ranks > len(os.sched_getaffinity(0))
        if self.installation == "ompi":
            placing = "--allow-run-as-root" + (" --oversubscribe --mca mpi_yield_when_idle 1" if crowded else "")
        else:
            placing = "" if crowded else "-bind-to core"
        launcher = [self.program("mpiexec"), "-n", str(ranks), *placing.split(), *self.flags.split()]
        limit = [f"limit={math.ceil(seconds)}"] if operations > 1 else []
        return run([*launcher, self.program("mpi_reduce_bench"), *args, *limit], self.env, seconds, operations)


OB1: str = "--mca pml ob1 --mca btl "
UCC: str = (
    "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any "
    "--mca coll_ucc_enable 1 --mca coll_ucc_priority 100"
)
CUDA: str = "--mca opal_cuda_support 1 "
UCX_TCP: dict[str, str] = {"UCX_TLS": "self,tcp", "UCX_NET_DEVICES": "lo"}
UCX_SHM: dict[str, str] = {"UCX_TLS": "self,sm"}
NCCL_ONE_GPU: dict[str, str] = {"NCCL_MULTI_RANK_GPU_ENABLE": "1"}
# Its kernels wait for each other, so those of all ranks must fit on the GPU at once.
NCCL_MANY_RANKS: dict[str, str] = {"NCCL_MAX_CTAS": "32", "NCCL_NVLS_ENABLE": "0"}

BY_PATH: dict[str, list[Peer]] = {
    "shm": [
        Peer("Open MPI", "ompi", OB1 + "self,sm"),
        Peer("Open MPI+UCC", "ompi", UCC, UCX_SHM),
        Peer("MPICH", "mpich", "", UCX_SHM),
    ],
    "tcp": [
        Peer("Open MPI", "ompi", OB1 + "self,tcp --mca btl_tcp_if_include lo"),
        Peer("Open MPI+UCC", "ompi", UCC, UCX_TCP),
        Peer("MPICH", "mpich", "", {**UCX_TCP, "MPIR_CVAR_NOLOCAL": "1"}),
    ],
    "cuda": [
        Peer("Open MPI", "ompi", CUDA + OB1 + "self,sm"),
        Peer("Open MPI+IPC", "ompi", CUDA + OB1 + "self,smcuda"),
        Peer("Open MPI+UCC", "ompi", CUDA + UCC, {"UCX_TLS": "self,sm,cuda_copy,cuda_ipc"}),
    ],
    "stream": [Peer("NCCL", "nccl", "", NCCL_ONE_GPU)],
    "graph": [Peer("NCCL", "nccl", "graph", NCCL_ONE_GPU)],
}
