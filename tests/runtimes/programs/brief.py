"""brief.py COUNT MILLISECONDS: threads that work for that long, one after another."""

import sys
import threading
import time


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass


def seventy(seconds):
    burn(0.7 * seconds)


def thirty(seconds):
    burn(0.3 * seconds)


def work(seconds):
    seventy(seconds)
    thirty(seconds)


for _ in range(int(sys.argv[1])):
    thread = threading.Thread(target=work, args=(float(sys.argv[2]) / 1000,))
    thread.start()
    thread.join()
