"""A loopback TCP relay that can be cut as a network is: silently, with no connection closed."""

import socket
import threading
from contextlib import suppress


class Cable:
    """With `overheard` set to a bytearray, it keeps all that passes."""

    def __init__(self, target_port):
        self.target_port, self.overheard = target_port, None
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._whole, self._sockets = threading.Event(), [self._listener]
        self.mend()

    def __enter__(self):
        _in_background(self._accept)
        return self

    def __exit__(self, *_):
        self.mend()
        _shut(*self._sockets)

    def cut(self):
        self._whole.clear()

    def mend(self):
        self._whole.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                _in_background(self._join, self._listener.accept()[0])

    def _join(self, near):
        self._whole.wait()
        self._sockets += near, (far := socket.socket())
        with suppress(OSError):
            far.connect(("127.0.0.1", self.target_port))
            for one in near, far:
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            _in_background(self._carry, far, near)
            self._carry(near, far)
        _shut(near, far)

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self._whole.wait()
                if (overheard := self.overheard) is not None:
                    overheard += data
                sink.sendall(data)
        self._whole.wait()
        _shut(source, sink)


def _in_background(act, *args):
    threading.Thread(target=act, args=args, daemon=True).start()


def _shut(*sockets):
    for one in sockets:
        with suppress(OSError):
            one.shutdown(socket.SHUT_RDWR)
        one.close()
