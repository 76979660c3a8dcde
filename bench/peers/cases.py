"""The cases of compare, and the arguments that each gives gompibench and the peers."""

from __future__ import annotations

import argparse
from dataclasses import dataclass

import peers

# The scans are last, because a peer is most likely to fail in them and then has to start again.
COLLECTIVES: tuple[str, ...] = (
    *("allreduce", "reduce", "reducescatter", "bcast", "gather", "scatter", "allgather", "alltoall"),
    *("scan", "exscan"),
)
MESSAGES: tuple[str, ...] = ("sendrecv", "pingpong")
OPERATIONS: tuple[str, ...] = MESSAGES + COLLECTIVES
MODIFIERS: tuple[str, ...] = ("produce", "inplace", "shared")
# gompibench's form for each path that is on a stream.
FORMS: dict[str, str] = {"stream": "bound", "graph": "graph"}
ON_GPU: tuple[str, ...] = ("cuda", *FORMS)


@dataclass(frozen=True)
class Case:
    text: str
    path: str
    ranks: int
    modifiers: frozenset[str]
    operations: tuple[str, ...]

    def label(self, operation: str) -> str:
        """Returns the text of the case that has only this one of the operations."""
        if len(self.operations) == 1:
            return self.text
        return ",".join([*(word for word in self.text.split(",") if word not in (*OPERATIONS, "all")), operation])

    def our_args(self, operation: str, sizes: list[int], batch_ns: int | None) -> list[str]:
        memory = "device" if self.path in ON_GPU else "shared" if "shared" in self.modifiers else "host"
        # A broadcast has one buffer anyway.
        flags = self.modifiers & ({"produce"} if operation == "bcast" else {"produce", "inplace"})
        return [
            operation,
            *("-n", str(self.ranks), "-transport", "tcp" if self.path == "tcp" else "shm", "-memory", memory),
            *("-sizes", ",".join(map(str, sizes)), "-format", "json"),
            *(("-form", FORMS[self.path]) if self.path in FORMS else ()),
            *(f"-{word}" for word in sorted(flags)),
            *(("-batch", f"{batch_ns}ns") if batch_ns else ()),
        ]

    def peer_args(self, operations: list[str], sizes: list[int], batch_ns: int | None) -> list[str]:
        return [
            *sorted(self.modifiers - {"shared"}),
            *operations,
            "cuda" if self.path in ON_GPU else "host",
            *map(str, sizes),
            *((f"batch={batch_ns / 1e9:g}",) if batch_ns else ()),
        ]


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def parse(text: str) -> Case:
    path, *rest = text.split(",")
    if path not in peers.BY_PATH:
        raise argparse.ArgumentTypeError(f"{text!r} does not start with one of {', '.join(peers.BY_PATH)}")
    counts = [positive(word) for word in rest if word.isdecimal()]
    words = {word for word in rest if not word.isdecimal()}
    known = (*MODIFIERS, *OPERATIONS, "all")
    if not words.issubset(known) or len(counts) > 1:
        raise argparse.ArgumentTypeError(f"{text!r}: after the path, want a number of ranks or {', '.join(known)}")
    if path in ON_GPU and "shared" in words:
        raise argparse.ArgumentTypeError(f"{text!r}: shared is host memory, and {path} is device memory")
    if path in FORMS and words - {*MODIFIERS, "allreduce"}:
        raise argparse.ArgumentTypeError(f"{text!r}: on a stream, only allreduce is compared")
    ranks = counts[0] if counts else 2
    allows_messages = ranks == 2 and "inplace" not in words
    if words.intersection(MESSAGES) and not allows_messages:
        raise argparse.ArgumentTypeError(f"{text!r}: pingpong or sendrecv takes 2 ranks, and is not in place")
    if "all" in words:
        words.update(COLLECTIVES, ["sendrecv"] if allows_messages else [])
    operations = tuple(operation for operation in OPERATIONS if operation in words) or ("allreduce",)
    return Case(text, path, ranks, frozenset(words.intersection(MODIFIERS)), operations)
