"""Clients that misbehave, on loopback: half send and never read, and half trickle a request."""

import resource
import socket
import ssl
import threading
from contextlib import suppress
from time import monotonic, sleep

ECHO = b"POST /echo HTTP/1.1\r\nHost: bench\r\n"
CHUNK = bytes(16 * 1024)


class Crowd:
    """On entry, the server can send nothing more to those that never read."""

    def __init__(self, port: int, size: int, tls: ssl.SSLContext | None) -> None:
        self.port, self.size, self.tls = port, size, tls
        self.clients: list[socket.socket] = []
        self.done = threading.Event()
        self.trickling = threading.Thread(target=self.trickle)

    def connect(self, head: bytes) -> socket.socket:
        client = socket.socket()
        for option in socket.SO_RCVBUF, socket.SO_SNDBUF:
            client.setsockopt(socket.SOL_SOCKET, option, 32 * 1024)
        client.settimeout(30)
        client.connect(("127.0.0.1", self.port))
        if self.tls:
            client = self.tls.wrap_socket(client, server_hostname="127.0.0.1")
        client.sendall(head)
        client.setblocking(False)
        return client

    def push(self) -> bool:
        """Whether any client that never reads could send more."""
        moved = False
        for client in self.clients[::2]:
            with suppress(BlockingIOError, ssl.SSLWantWriteError):
                moved |= client.send(CHUNK) > 0
        return moved

    def trickle(self) -> None:
        """Each sends five bytes a second."""
        while self.clients and not self.done.is_set():
            for client in self.clients[1::2]:
                client.send(b"x")
                if self.done.wait(0.4 / self.size):
                    return

    def __enter__(self) -> "Crowd":
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        heads = [ECHO + b"Content-Length: 1000000000\r\n\r\n", ECHO + b"Slow: "]
        self.clients = [self.connect(heads[i % 2]) for i in range(self.size)]
        moved = monotonic()
        while self.clients and monotonic() < moved + 0.3:
            if self.push():
                moved = monotonic()
            else:
                sleep(0.02)
        self.trickling.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.done.set()
        self.trickling.join()
        for client in self.clients:
            client.close()
