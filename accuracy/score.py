"""Compares walks with the truth."""

from collections import Counter
from dataclasses import dataclass

from .cases import Case
from .walkers import Walk


def percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0


@dataclass
class Score:
    stacks: int = 0
    exact_stacks: int = 0
    true_frames: int = 0
    reported_frames: int = 0
    right_frames: int = 0
    wrong_cfi: int = 0  # Stacks with a wrong frame that no guess precedes.
    wrong_complete: int = 0  # Stacks that are wrong, and yet called complete.

    @property
    def exact(self) -> float:
        return percent(self.exact_stacks, self.stacks)

    @property
    def found(self) -> float:
        return percent(self.right_frames, self.true_frames)

    @property
    def invented(self) -> float:
        return percent(self.reported_frames - self.right_frames, self.reported_frames)

    def add(self, case: Case, walk: Walk) -> bool:
        """Returns whether the walk is exact."""
        want = case.stack
        got = walk.pcs[: len(want)] if case.open_ended else walk.pcs
        self.stacks += 1
        self.exact_stacks += got == want
        self.true_frames += len(want)
        self.reported_frames += len(got)
        self.right_frames += (Counter(got) & Counter(want)).total()
        self.wrong_complete += walk.stop == "complete" and not case.open_ended and got != want
        wrong = next((i for i, pc in enumerate(got) if want[i : i + 1] != [pc]), None)
        if wrong is not None and walk.trusts:
            self.wrong_cfi += set(walk.trusts[: wrong + 1]) <= {"context", "cfi"}
        return got == want


@dataclass(frozen=True)
class Floor:
    """The worst percentages that pass. No set allows a wrong stack that claims to be right."""

    exact: float = 0
    found: float = 0
    invented: float = 100

    def failures(self, score: Score) -> list[str]:
        checks = {
            "no binary is listed": score.stacks == 0,
            f"less than {self.exact}% of stacks are exact": score.exact < self.exact,
            f"less than {self.found}% of frames are found": score.found < self.found,
            f"more than {self.invented}% of frames are invented": score.invented > self.invented,
            "a wrong stack is marked cfi throughout": score.wrong_cfi > 0,
            "a wrong stack is called complete": score.wrong_complete > 0,
        }
        return [failure for failure, has_failed in checks.items() if has_failed]
