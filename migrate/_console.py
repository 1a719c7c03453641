"""What the command line prints: each file's outcome, progress and the closing summary."""

import sys
from collections import Counter
from pathlib import Path
from typing import TextIO, get_args

from migrate._program import Options
from migrate._result import Result, Status
from migrate._running import Action, Outcome
from migrate._terminal import is_terminal, printable, quoted, show_diff

_PROGRESS_IN_LOGS = 100  # files between two lines, where stderr is not a terminal


class Console:
    def __init__(self, total: int, options: Options, action: Action) -> None:
        self.results: list[Result] = []
        self._total, self._options, self._action = total, options, action
        self._log = sys.stderr if action == "diff" else sys.stdout  # keeps stdout for the diff
        self._seen = 0
        self._progress = ""
        self._folders: dict[Path, None] = {}

    def show(self, outcome: Outcome) -> None:
        job, result = outcome.job, outcome.result
        if job.root and job.source != job.target:
            self._folders[job.root] = None
        if result:
            self.results.append(result)
            if result.status == "failed":
                self._say(f"{job.source}: failed: {result.warnings[0].message}", sys.stderr)
            elif result.changes or result.warnings or not job.root:
                self.clear_progress()
                print(result, file=self._log)
                if self._action == "write" and not job.root:
                    self._next_steps(result, job.target)
        self.mention_backup(job.target, outcome.backup)
        if outcome.diff:
            self._log.flush()
            show_diff(outcome.diff, sys.stdout)
        if not job.is_folder:
            self._advance()

    def mention_backup(self, target: Path, backup: Path | None) -> None:
        if backup:
            self._say(f"kept the previous {target} as {backup}", sys.stderr)

    def summarise(self) -> None:
        counts = Counter(result.status for result in self.results)
        several = len(self.results) > 1
        if several:
            self._say("")
            for status in ("needs-a-look", "failed"):
                for result in (result for result in self.results if result.status == status):
                    self._say(f"{status}: {result.path}")
        for folder in self._folders:
            self._say(f"saved in {folder}")
        summary = ", ".join(f"{counts[s]} {s}" for s in get_args(Status) if counts[s] or several)
        summary = summary or "found no .py or .ipynb files"
        self._say(summary if self._action == "write" else f"{summary} (nothing written)")

    def clear_progress(self) -> None:
        if self._progress:
            print("\r" + " " * len(self._progress), end="\r", file=sys.stderr, flush=True)
            self._progress = ""

    def _advance(self) -> None:
        self._seen += 1
        text = f"{self._seen} of {self._total} files"
        if self._total > 1 and is_terminal(sys.stderr):
            sys.stdout.flush()
            print("\r" + text, end="", file=sys.stderr, flush=True)
            self._progress = text
        elif self._seen % _PROGRESS_IN_LOGS == 0:
            self._say(text, sys.stderr)

    def _next_steps(self, result: Result, target: Path) -> None:
        if result.changes or target != result.path:
            self._say(f"  saved as {target}")
        if result.changes:
            self._say(f"  try it without a card:  gdl-kit dry-run {quoted(target)}")
        if any(warning.rule == "stale-output" for warning in result.warnings):
            flags = "--in-place --clear-outputs"
            if self._options.portable:
                flags += " --portable"
            self._say(f"  clear its old outputs:  gdl-migrate {quoted(target)} {flags}")

    def _say(self, line: str, stream: TextIO | None = None) -> None:
        self.clear_progress()
        print(printable(line), file=stream or self._log)
