"""Line numbers, which run on from block to block, and the stop at the first bad line."""

from dataclasses import dataclass

from cassubts.pipeline.errors import InputError

_FEW = 0.01


@dataclass
class Lines:
    name: str
    skip_bad: bool
    unit: str = "line"
    lines: int = 0
    bad: int = 0
    """Lines that `--skip-bad-lines` dropped."""

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    def add(self, lines: int, problem: tuple[int, str] | None, bad: int = 0) -> int:
        """Take the next block's counts of lines and bad lines, and its first problem. Return the lines before it."""
        before, self.lines, self.bad = self.lines, self.lines + lines, self.bad + bad
        if problem and not self.skip_bad:
            remedy = f"Fix the {self.unit}, or pass --skip-bad-lines to drop such {self.unit}s"
            if bad > max(1, _FEW * self.lines):
                remedy = f"{bad:,} of the first {self.lines:,} {self.unit}s are bad, too many to skip: fix the cause"
            raise InputError(f"{self.place(before + problem[0])}: {problem[1]}. {remedy}.")
        return before
