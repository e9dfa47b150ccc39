"""The CPU time and memory of a tool, with all that it starts."""

import os
import time
from contextlib import suppress
from pathlib import Path


class Tree:
    """A process and all that descend from it."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.megabytes = 0.0
        self._most_pages = 0

    def cpu(self) -> float:
        """Seconds so far, with those of children that have ended."""
        return sum(
            int(ticks) for stat in self._stats().values() for ticks in stat[11:15]
        ) / os.sysconf("SC_CLK_TCK")

    def sample_memory(self) -> None:
        """Keeps the peak of the summed PSS. That is dear to read, so only when RSS has grown."""
        stats = self._stats()
        if (pages := sum(int(stat[21]) for stat in stats.values())) > self._most_pages * 1.03:
            self._most_pages = pages
            self.megabytes = max(self.megabytes, self.memory())

    def memory(self) -> float:
        return sum(map(self._pss, self._stats()))

    def wait_until_quiet(self) -> None:
        for _ in range(600):
            before = self.cpu()
            for _ in range(5):
                self.sample_memory()
                time.sleep(0.1)
            if self.cpu() - before <= 0.05:
                return

    def _stats(self) -> dict[int, list[str]]:
        stats, waiting = {}, [self.pid]
        while waiting:
            folder = Path(f"/proc/{(pid := waiting.pop())}")
            with suppress(OSError):
                stats[pid] = (folder / "stat").read_text().rpartition(") ")[2].split()
                for thread in (folder / "task").iterdir():
                    with suppress(OSError):
                        waiting += map(int, (thread / "children").read_text().split())
        return stats

    @staticmethod
    def _pss(pid: int) -> float:
        with suppress(OSError, IndexError):
            return (
                int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0])
                / 1024
            )
        return 0
