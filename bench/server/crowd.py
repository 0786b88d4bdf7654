"""Clients that misbehave, on loopback."""

import random
import resource
import select
import socket
import ssl
import threading
from contextlib import suppress
from time import monotonic, sleep

ECHO = b"POST /echo HTTP/1.1\r\nHost: bench\r\n"
CHUNK = bytes(16 * 1024)


def connect(port: int, head: bytes, tls: ssl.SSLContext | None = None) -> socket.socket:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    client = socket.socket()
    for option in socket.SO_RCVBUF, socket.SO_SNDBUF:
        client.setsockopt(socket.SOL_SOCKET, option, 32 * 1024)
    client.settimeout(30)
    client.connect(("127.0.0.1", port))
    if tls:
        client = tls.wrap_socket(client, server_hostname="127.0.0.1")
    client.sendall(head)
    return client


class Crowd:
    """Half send and never read, and half trickle a request. On entry, the server can send nothing
    more to those that never read."""

    def __init__(self, port: int, size: int, tls: ssl.SSLContext | None) -> None:
        self.port, self.size, self.tls = port, size, tls
        self.clients: list[socket.socket] = []
        self.done = threading.Event()
        self.trickling = threading.Thread(target=self.trickle)

    def push(self) -> bool:
        """Whether any client that never reads could send more. Each sends another amount, or all
        would stall on the same few bytes, which the server keeps in a small block."""
        moved = False
        for i, client in enumerate(self.clients[::2]):
            with suppress(BlockingIOError, ssl.SSLWantWriteError):
                moved |= client.send(CHUNK[i * 997 % (len(CHUNK) // 2) :]) > 0
        return moved

    def trickle(self) -> None:
        """Each sends five bytes a second."""
        while self.clients and not self.done.is_set():
            for client in self.clients[1::2]:
                client.send(b"x")
                if self.done.wait(0.4 / self.size):
                    return

    def __enter__(self) -> "Crowd":
        heads = [ECHO + b"Content-Length: 1000000000\r\n\r\n", ECHO + b"Slow: "]
        self.clients = [connect(self.port, heads[i % 2], self.tls) for i in range(self.size)]
        for client in self.clients:
            client.setblocking(False)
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


class Subscribers:
    """Many that never read, one that checks every byte, and a publisher that goes flat out."""

    PERIOD = 65521  # a prime, so that a lost or repeated block shows
    MOST = 1 << 30  # the server's limit on a body

    def __init__(self, port: int, stalled: int, message: int) -> None:
        self.message, self.sent, self.received = message, 0, 0
        self.noise = random.randbytes(self.PERIOD) * (2 + message // self.PERIOD)
        self.outlived_the_stalled = False
        request = b" /streams/bench HTTP/1.1\r\nHost: bench\r\n"
        self.clients = [connect(port, b"GET" + request + b"\r\n") for _ in range(stalled + 1)]
        for client in self.clients:
            head = b""
            while not head.endswith(b"\r\n\r\n"):
                head += client.recv(1024) or b"\r\n\r\n"
        self.publisher = connect(port, b"PUT%sContent-Length: %d\r\n\r\n" % (request, self.MOST))
        self.publisher.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.done = threading.Event()
        self.thread = threading.Thread(target=self.flow)

    def flow(self) -> None:
        poll = select.poll()
        reader = self.clients[-1]
        poll.register(reader, select.POLLIN)
        poll.register(self.publisher, select.POLLOUT)
        while not self.done.is_set() or self.received < self.sent:
            ready = dict(poll.poll(30_000))
            if reader.fileno() in ready or not ready:
                got = reader.recv(self.PERIOD)
                if not got or not self.noise.startswith(got, self.received % self.PERIOD):
                    return
                self.received += len(got)
            if self.publisher.fileno() in ready and not self.done.is_set():
                at, size = self.sent % self.PERIOD, min(self.message, self.MOST - self.sent)
                self.sent += self.publisher.send(self.noise[at : at + size])
        poll = select.poll()
        for client in self.clients:
            poll.register(client, 0)
        self.outlived_the_stalled = len(poll.poll(0)) == len(self.clients) - 1

    def start(self) -> None:
        self.thread.start()

    def __enter__(self) -> "Subscribers":
        return self

    def __exit__(self, *_: object) -> None:
        self.done.set()
        self.thread.join()
        for client in [*self.clients, self.publisher]:
            client.close()
