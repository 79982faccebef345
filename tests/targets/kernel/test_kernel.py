"""What unspool has made of arm64 and 32-bit ARM programs under a real arm64 kernel."""

import json
import re
from collections import Counter

import pytest
from guest import boot
from harness import unspool
from parked import check_threads

THREAD = "repeat", "in_thread"
HANDLER = "compute", "repeat", "in_handler", "take_signal", "main", "_start"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    boot(folder)
    return folder


class Results:
    def __init__(self, folder, cpu):
        self.cpu, self.out, self.root = cpu, folder / "out" / cpu, folder / "root"

    def output(self, name):
        """What a command printed in the guest, where it must have succeeded."""
        status, output, errors = (self.out / f"{name}.{end}" for end in ("status", "out", "err"))
        assert status.read_text() == "0\n", errors.read_text()
        return output.read_text()

    def objects(self, name):
        return [json.loads(line) for line in self.output(name).splitlines()]

    def read_here(self, subcommand, file):
        """The same from this machine's unspool, which is given the guest's binaries."""
        libraries = "lib" if self.cpu == "arm" else "lib/aarch64-linux-gnu"
        search = f"--search={self.root / self.cpu}", f"--search={self.root / libraries}"
        words = subcommand, "--format=json", *search, self.out / file
        output = unspool(*words, env={"HOME": str(self.out.parent)}).stdout
        return [json.loads(line) for line in output.splitlines()]


@pytest.fixture(params=["arm64", "arm"])
def guest(folder, request):
    return Results(folder, request.param)


def names(stack):
    frames = (frame for frame in stack["frames"] if frame.get("module") != "[kernel]")
    return [frame.get("function", frame.get("module", "")) for frame in frames]


def passes(stack, *functions):
    rest = iter(names(stack))
    return all(function in rest for function in functions)


def check_parked(guest, result):
    lines = [line.split() for line in (guest.out / "parked.out").read_text().splitlines()[:3]]
    mask = (1 << 48) - 2
    callers = {int(line[0]): [int(pc, 16) & mask for pc in line[1:]] for line in lines}
    tables_only = guest.cpu == "arm64"
    check_threads(result, callers, ["context", "cfi", *["analysis"] * (not tables_only)])
    assert result["cpu"] == guest.cpu and "warnings" not in result
    assert "[vdso]" in [module["name"] for module in result["modules"]]
    if guest.cpu == "arm64":
        assert any(passes(t, "on_signal", "__kernel_rt_sigreturn") for t in result["threads"])


def test_protections_are_in_force(folder):
    guest = Results(folder, "arm64")
    assert re.search(r"VmFlags:.* bt\b", (guest.out / "smaps").read_text())
    lines = (guest.out / "parked.out").read_text().splitlines()[:3]
    returns = [int(pc, 16) for line in lines for pc in line.split()[1:]]
    # A code has seven bits, so one of them may be zero.
    signed = {
        int.from_bytes(word, "little") & (1 << 48) - 1
        for word in re.findall(b"(?s)(?=(....\xff\xff[^\0]\0))", (guest.out / "core").read_bytes())
    }
    assert len(signed & set(returns)) >= 3


def test_pid(guest):
    check_parked(guest, *guest.objects("pid"))


def test_core(guest):
    for [result] in guest.objects("dump"), guest.read_here("dump", "core"):
        check_parked(guest, result)
        assert result["crash"]["reason"].startswith("SIGSEGV")


def test_blocked_threads_are_read_where_they_lie(guest):
    assert guest.objects("still-waiting") == []
    [result] = guest.objects("waiting-pid")
    for stacks in result["threads"], guest.read_here("report", "wall.rec"):
        for functions in ["in_epoll"], ["in_socket"], ["in_epoll", "in_variable_frame"]:
            found = [stack for stack in stacks if passes(stack, *functions, "run_thread")]
            assert {stack["stop"] for stack in found} == {"complete"}
        # The caller of this leaf is only in the link register, which /proc does not show.
        in_stub = [stack for stack in stacks if names(stack)[0] == "syscall"]
        assert in_stub and all(passes(s, "in_stub") or s["stop"] != "complete" for s in in_stub)


def modules(stack):
    return [
        frame.get("module", "") for frame in stack["frames"] if frame.get("module") != "[kernel]"
    ]


def lacks_a_caller(stack):
    listed = names(stack)
    in_clock = modules(stack)[0] == "[vdso]" and "in_thread" in listed
    return (
        ("compute" in listed and not passes(stack, *HANDLER))
        or ("read_clock" in listed and not passes(stack, *THREAD))
        or (in_clock and not any(name.startswith("__clock_gettime") for name in listed))
    )


def check_samples(samples, least):
    """Nearly all are complete, none wrongly, and there are at least so many of each kind."""
    kinds = Counter()
    for sample in filter(names, samples):
        found = {"stopped": True}
        if sample["stop"] == "complete":
            assert not lacks_a_caller(sample), sample
            found = {
                "complete": True,
                "handler": passes(sample, *HANDLER),
                "thread": passes(sample, *THREAD),
                "loader": modules(sample)[-1].startswith("ld-linux"),
                "vdso": modules(sample)[0] == "[vdso]",
            }
        kinds.update({kind: sample.get("count", 1) for kind in found if found[kind]})
    print(dict(kinds))
    assert kinds["stopped"] <= 2 + kinds["complete"] // 20, kinds
    assert all(kinds[kind] >= count for kind, count in least.items()), kinds


def test_record_on_perf_events(guest):
    assert guest.objects("record") == []
    samples = guest.objects("report")
    check_samples(samples, {"handler": 20, "thread": 20, "vdso": 5, "loader": 5})
    if guest.cpu == "arm64":
        assert sum(passes(s, "__kernel_clock_gettime", "read_clock", *THREAD) for s in samples) > 5


def test_record_by_suspending(guest):
    assert guest.objects("suspend") == []
    check_samples(guest.read_here("report", "suspend.rec"), {"handler": 3, "thread": 3})


def test_perf_data(guest):
    assert guest.objects("perf") == []
    samples = guest.read_here("report", "perf.data")
    if guest.cpu == "arm":  # perf keeps no copy of the vDSO of 32-bit programs.
        samples = [s for s in samples if s["stop"] == "complete" or modules(s)[:1] != ["[vdso]"]]
    check_samples(samples, {"handler": 20, "thread": 10, "loader": 5})


def test_a_process_walks_itself_through_the_vdso(folder):
    assert re.fullmatch(r"\d+ of \d+\n", Results(folder, "arm64").output("self"))


def test_a_program_with_only_sframe_walks_itself(folder):
    assert Results(folder, "arm64").output("sframe") == "9 frames by table\n"
