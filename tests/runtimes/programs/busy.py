"""Calls of every kind, for ever or for some seconds. SIGUSR1 prints the interpreter's traceback."""

import faulthandler
import signal
import sys
import time


def leaf(n):
    total = 0
    for i in range(n):
        total += i * i
    return total


def numbers(n):
    for i in range(n):
        yield leaf(i + 20)


def relay(n):
    yield from numbers(n)


class Pause:
    def __await__(self):
        yield leaf(30)


async def inner():
    await Pause()
    return leaf(40)


async def outer():
    return await inner() + await inner()


def run_coroutine():
    task = outer()
    for _ in range(2):
        task.send(None)
    return next(task.__await__(), None)


def größe(n):
    return leaf(n + 30) if n < 1 else größe(n - 1)


class Thing:
    def __init__(self):
        self.order = sorted(range(6), key=größe)


def work():
    sum(relay(6))
    run_coroutine()
    Thing()


def main():
    faulthandler.register(signal.SIGUSR1, file=sys.stdout, all_threads=False)
    print("ready", flush=True)
    end = time.process_time() + float(sys.argv[1])
    while time.process_time() < end:
        for _ in range(200):
            work()


main()
