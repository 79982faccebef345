"""Batches: the same groups wherever they run, whatever dies."""

import multiprocessing
import os
import re
import shutil
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import crashes
import pandas
import pytest
import unspool
from distributed import Client, LocalCluster
from unspool import batch
from unspool._dispatch import Dispatcher

IS_FULL = "UNSPOOL_FULL" in os.environ
BUILDS, DUMPS = (100, 10_000) if IS_FULL else (4, 2000)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = crashes.make(tmp_path_factory.mktemp("many"), BUILDS, DUMPS)
    return folder / "dumps", folder / "symbols"


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as connected:
        yield connected


def assert_right_groups(records, dumps):
    paths = sorted(map(str, dumps.iterdir()))
    expected = [
        {"signature": signature, "count": DUMPS // 4, "examples": [paths[kind * BUILDS]]}
        for kind, signature in enumerate(crashes.SIGNATURES)
    ]
    assert batch.group(records, 1) == sorted(expected, key=lambda group: group["signature"])


def killing_midway(records, find_worker):
    for number, record in enumerate(records):
        if number == DUMPS // 4:
            os.kill(find_worker(), signal.SIGKILL)
        yield record


def a_child():
    return multiprocessing.active_children()[0].pid


def resident_megabytes(pid):
    return int(re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def assert_flat(records, find_workers, dumps):
    sizes = []

    def watched():
        for number, record in enumerate(records):
            if number in (DUMPS // 4, DUMPS - 1):
                sizes.append([resident_megabytes(pid) for pid in (os.getpid(), *find_workers())])
            yield record

    assert_right_groups(watched(), dumps)
    print("megabytes here and in each worker, after a quarter and at the end:", sizes)
    assert all(after - before < 4 for before, after in zip(*sizes, strict=True))


def test_local(many):
    records = batch.walk(*many, workers=2)
    assert_flat(records, lambda: sorted(c.pid for c in multiprocessing.active_children()), many[0])
    assert_right_groups(killing_midway(batch.walk(*many, workers=2), a_child), many[0])


def test_executors_of_the_caller(many):
    with ThreadPoolExecutor(2) as threads:
        assert_right_groups(batch.walk(*many, executor=threads), many[0])
    with ProcessPoolExecutor(1) as pool, pytest.warns(UserWarning, match="broken"):
        records = batch.walk(*many, executor=pool, workers=1)
        assert_right_groups(killing_midway(records, a_child), many[0])


def test_dask(many, client):
    pids = list(client.run(os.getpid).values())
    assert_flat(batch.walk(*many, executor=client), lambda: pids, many[0])
    assert_right_groups(killing_midway(batch.walk(*many, executor=client), pids.pop), many[0])


def double_unless_13(numbers):
    if 13 in numbers:
        os.kill(os.getpid(), signal.SIGKILL)
    return [2 * number for number in numbers]


def test_an_item_that_kills_costs_only_its_row():
    chunks = [list(range(start, start + 8)) for start in range(0, 64, 8)]
    rows = list(Dispatcher(double_unless_13, str, None, 2).run(chunks, window=4))
    assert rows == ["13" if number == 13 else 2 * number for number in range(64)]


def large_rows(numbers):
    return [bytes(1 << 20) for _ in numbers]


def test_deaths_in_the_middle_of_results():
    rows = Dispatcher(large_rows, str, None, 2).run(([n] * 4 for n in range(40)), window=8)
    for number, row in enumerate(rows):
        assert len(row) == 1 << 20
        if number % 40 == 0:
            os.kill(a_child(), signal.SIGKILL)
    assert number == 159 and not multiprocessing.active_children()


def test_bad_dumps_and_pandas(inbox, tmp_path, capsys):
    good = (inbox / "crash.dmp").read_bytes()
    (tmp_path / "deeper").mkdir()
    for name, content in {"a": b"", "b": good, "c\udcff": good[:50], "deeper/d": good}.items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "pipe")
    records = list(batch.walk([tmp_path, "absent"], inbox / "symbols", stacks=True, progress=True))
    assert [bool(record["error"]) for record in records] == [True, False, True, False, True]
    assert "5/5" in capsys.readouterr().err
    thread = unspool.open(good, inbox / "symbols").crashed_thread
    assert [frame["line"] for frame in records[1]["frames"]] == [frame.line for frame in thread]
    assert records[1]["signature"] == unspool.signature(thread) == crashes.SIGNATURES[0]
    assert pandas.DataFrame(records[:2])["stop"].isna().tolist() == [True, False]
    assert not list(batch.walk(tmp_path, pattern="*.dmp"))
    pytest.raises(FileNotFoundError, batch.walk, tmp_path / "absent")


def first_signature(_):
    return next(batch.walk("dumps", finder={"search": "symbols"}))["signature"]


def test_in_a_daemon_with_folders_among_the_finders_arguments(in_inbox):
    with multiprocessing.Pool(1) as pool:
        assert pool.map(first_signature, [0]) == crashes.SIGNATURES[:1]
    with pytest.raises(TypeError, match="finder="):
        batch.walk("dumps", unspool.Finder("symbols"))


def test_signature_takes_a_pattern_as_text(in_inbox):
    with unspool.open("crash.dmp", b"symbols") as dump:
        assert unspool.signature(dump.crashed_thread, 2, "store") == "parse | dispatch"


def hang_on_the_second_build(module, _):
    if module.code_id == "02" * 20:
        time.sleep(3600)


@pytest.mark.parametrize("has_threads", [False, True])
def test_a_dump_that_hangs_costs_only_its_row(many, has_threads):
    dumps = sorted(many[0].iterdir())[:4]
    finder = {"provider": hang_on_the_second_build}
    with ThreadPoolExecutor(1) as threads:
        executor = threads if has_threads else None
        records = list(
            batch.walk(dumps, many[1], executor=executor, workers=1, finder=finder, timeout=3)
        )
    assert [record["signature"] for record in records] == [
        None if number == 1 else crashes.SIGNATURES[0] for number in range(4)
    ]
    assert records[1]["error"] == f"{dumps[1]}: it took more than 3 seconds"


def threads_of_children():
    return [len(os.listdir(f"/proc/{c.pid}/task")) for c in multiprocessing.active_children()]


def test_a_worker_that_is_stuck_in_a_dump_is_replaced(many):
    finder = {"provider": hang_on_the_second_build}
    dumps = sorted(many[0].iterdir())[1:3]
    records = batch.walk(dumps, many[1], workers=1, finder=finder, timeout=2)
    assert "more than 2 seconds" in next(records)["error"] and not next(records)["error"]
    time.sleep(0.2)
    assert threads_of_children() == [1]
    records.close()


def test_an_overdue_download_ends_on_an_executor_of_the_caller(many, tmp_path):
    def trickle(_):
        while True:
            time.sleep(0.01)
            yield b"x"

    finder = {"debuginfod": "http://127.0.0.1", "fetch": trickle, "cache": tmp_path}
    finder["own_path"] = False
    with ThreadPoolExecutor(1) as threads:
        before = set(threading.enumerate())
        (record,) = batch.walk([min(many[0].iterdir())], executor=threads, finder=finder, timeout=1)
    assert "more than 1 seconds" in record["error"]
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()


def test_files_that_are_copied_may_shrink(inbox, tmp_path):
    folder = shutil.copytree(inbox, tmp_path / "inbox")
    unspool.set_file_copy_limit(None)
    try:
        with unspool.open(folder / "crash.dmp", folder / "symbols") as dump:
            next(iter(dump.crashed_thread.cursor()))
            for path in folder.rglob("*"):
                if path.is_file():
                    path.write_bytes(b"")
            assert unspool.signature(dump.crashed_thread) == crashes.SIGNATURES[0]
    finally:
        unspool.set_file_copy_limit(0)
