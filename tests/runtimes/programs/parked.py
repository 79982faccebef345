"""Two threads wait, one of them under C code that has called back, while the first spins."""

import threading

lock = threading.Lock()


def wait(_=None):
    lock.acquire()


def through_c():
    sorted([1], key=wait)


def in_generator():
    yield wait()


def directly():
    list(in_generator())


def spin():
    print("ready", flush=True)
    while True:
        pass


lock.acquire()
for function in through_c, directly:
    threading.Thread(target=function, daemon=True).start()
spin()
