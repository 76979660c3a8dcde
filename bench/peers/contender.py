"""Runs one library on several operations, so that a failure costs it only the operation that failed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import peers


@dataclass
class Contender:
    """One library in one case, through all the rounds."""

    name: str
    # It times a list of operations in one run, in order.
    start: Callable[[list[str]], peers.Run]
    sizes: int
    # It is told the operation and what went wrong.
    warn: Callable[[str, str], None]
    # The reason for each operation that has failed in some round.
    failures: dict[str, str] = field(default_factory=dict)
    # The operations that have given a time in some round.
    timed: set[str] = field(default_factory=set)

    def time(self, operations: list[str]) -> dict[str, peers.Times]:
        """Returns one round's times. An operation that has only ever failed is not run again."""
        sound = [operation for operation in operations if operation not in self.failures]
        times: dict[str, peers.Times] = {}
        for together in [sound, *([operation] for operation in operations if operation in self.timed - set(sound))]:
            while together:
                together = self.run(together, times)
        self.timed.update(operation for operation in times if times[operation])
        return times

    def run(self, operations: list[str], times: dict[str, peers.Times]) -> list[str]:
        """Adds the times of one run to times, and returns the operations that need another run."""
        run = self.start(operations)
        for index, operation in enumerate(operations):
            times[operation] = run.of(operation)
            if len(times[operation]) == self.sizes:
                continue
            went_on = any(later in run.times for later in operations[index + 1 :])
            # An earlier operation may have done the damage, so a crash counts only in a new process.
            if index > 0 and not run.timed_out and not went_on:
                return operations[index:]
            self.fail(operation, len(times[operation]), run.failure)
            if not went_on:
                return operations[index + 1 :]
        if run.failure:
            self.fail(operations[-1], self.sizes, run.failure)
        return []

    def fail(self, operation: str, timed: int, reason: str) -> None:
        text = f"timed {timed} of {self.sizes} sizes: {reason}"
        self.failures[operation] = text
        self.warn(operation, f"{self.name} {text}")
