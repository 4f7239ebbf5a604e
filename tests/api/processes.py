"""Reaches the processes of a test's server."""

from contextlib import contextmanager

import psutil


def pid(server, role):
    return server.processes(role)[0]["pid"]


@contextmanager
def frozen(server, role):
    process = psutil.Process(pid(server, role))
    process.suspend()
    try:
        yield
    finally:
        process.resume()
