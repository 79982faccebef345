"""Scores unspool on stacks whose true frames are known, and exits with 1 below a set's floor."""

import argparse
import functools
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from . import cases, subjects, walkers
from .score import Score
from .sets import SETS
from .walkers import PEERS, Walk

ROW = "{:<18} {:<18} {:>6} {:>8} {:>8} {:>8} {:>9} {:>14}"
COLUMNS = "set", "walker", "stacks", "exact", "found", "invented", "wrong cfi", "wrong complete"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev accuracy", description=__doc__)
    add, own_subjects = parser.add_argument, Path(__file__).with_name("subjects.json")
    add("sets", nargs="*", metavar="SET", help=f"all by default: {', '.join(SETS)}")
    add("--misses", action="store_true", help="list each stack that is not exact")
    add("--peer", action="append", default=[], choices=PEERS, help="also score this walker")
    add("--subjects", type=Path, default=own_subjects, metavar="FILE", help="other binaries")
    add("--unspool", type=Path, default="build/unspool", metavar="FILE", help="another build")
    add("--cache", type=Path, required=True, metavar="DIR", help="where the sets are kept")
    options = parser.parse_args()
    if unknown := set(options.sets) - set(SETS):
        parser.error(f"there is no set {min(unknown)}")
    return options


def print_miss(dump: Path, want: list[int], walk: Walk) -> None:
    """A frame that the other stack lacks has a sign before it."""
    trusts = [f"({trust})" for trust in walk.trusts] or [""] * len(walk.pcs)
    got = zip(walk.pcs, trusts, strict=True)
    print(dump, walk.stop)
    print("  want", *(f"{'-' * (pc not in walk.pcs)}{pc:#x}" for pc in want))
    print("  got ", *(f"{'+' * (pc not in want)}{pc:#x}{trust}" for pc, trust in got))


def measure(
    walker: Callable[[Path, list[Path]], list[Walk]], binaries: list[Path], lists_misses: bool
) -> Score:
    score = Score()
    for binary in binaries:
        known = cases.read(binary.parent)
        dumps = [binary.parent / case.file for case in known]
        walks = walker(binary, dumps) if dumps else []
        if not dumps or len(walks) != len(dumps):
            sys.exit(f"{binary.parent}: {len(dumps)} cases gave {len(walks)} stacks")
        for case, dump, walk in zip(known, dumps, walks, strict=True):
            if not score.add(case, walk) and lists_misses:
                print_miss(dump, case.stack, walk)
    return score


def print_row(name: str, walker: str, score: Score) -> None:
    shares = (f"{share:.2f}%" for share in (score.exact, score.found, score.invented))
    claims = (score.wrong_cfi, score.wrong_complete) if walker == "unspool" else ("", "")
    print(ROW.format(name, walker, score.stacks, *shares, *claims).rstrip(), flush=True)


def main() -> int:
    options = parse_arguments()
    cache, lists = options.cache.resolve(), subjects.read(options.subjects)
    unspool = functools.partial(walkers.unspool, options.unspool.resolve())
    names = options.sets or [name for name in SETS if SETS[name].choose(lists)]
    failures = [] if names else [f"{options.subjects} has binaries for no set"]
    print(ROW.format(*COLUMNS))
    for name in names:
        folder = cache / options.subjects.stem / name
        binaries = [SETS[name].prepare(one, folder, cache) for one in SETS[name].choose(lists)]
        score = measure(unspool, binaries, options.misses)
        print_row(name, "unspool", score)
        failures += [f"{name}: {failure}" for failure in SETS[name].floor.failures(score)]
        for peer in options.peer if binaries else []:
            if cases.read(binaries[0].parent)[0].file.endswith(PEERS[peer].suffixes):
                print_row(name, peer, measure(PEERS[peer].walk, binaries, options.misses))
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # For `| head`.
    sys.exit(main())
