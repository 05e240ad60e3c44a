"""The clients and the servers. They use the kernels of the two hosts, and note how far each exchange gets."""

import asyncio
import socket
import struct
import threading
import time
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from typing import Any, Self

from harness.network import SERVER, Network, socket_in
from scenario.history import History, Progress
from scenario.messages import answer_of, pause_at, request_of
from scenario.script import Connection, Exchange, Step


class Traffic:
    """An event loop on a thread of its own, so that traffic goes on while an event waits."""

    def __init__(self, network: Network, history: History, script: list[Step]) -> None:
        self.network = network
        self.history = history
        self.planned: dict[int, list[Exchange]] = {step.connection.client_port: [] for step in script}
        for step in script:
            if step.exchange is not None and step.exchange not in history.exchanges:
                history.exchanges[step.exchange] = Progress()
                self.planned[step.connection.client_port].append(step.exchange)
        self.tcp_ports = {step.connection.server_port for step in script if step.connection.is_tcp}
        self.queues: dict[Connection, asyncio.Queue[Step]] = {}
        self.sockets: list[socket.socket] = []
        self.tasks: list[asyncio.Task[None]] = []
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever)

    def __enter__(self) -> Self:
        for port in self.tcp_ports:
            listener = self._socket(self.network.server, 6, socket.SOCK_STREAM, port)
            listener.listen(256)
            self._spawn(self._accept(listener))
        self._spawn(self._answer_queries(self._socket(self.network.server, 6, socket.SOCK_DGRAM, 53)))
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Resets every connection, so that no host goes on sending."""
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        for task in self.tasks:
            task.cancel()
        results = self.loop.run_until_complete(asyncio.gather(*self.tasks, return_exceptions=True))
        self.loop.close()
        for each in self.sockets:
            each.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            each.close()
        for result in results:
            if isinstance(result, Exception):
                raise result

    def play(self, steps: Iterable[Step]) -> None:
        """Returns at once."""
        for step in steps:
            self.loop.call_soon_threadsafe(self._queue, step)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self.tasks.append(self.loop.create_task(work))

    def _socket(self, host: str, version: int, kind: int, port: int) -> socket.socket:
        made = socket_in(host, socket.AF_INET if version == 4 else socket.AF_INET6, kind)
        self.sockets.append(made)
        made.setblocking(False)
        made.bind(("", port))
        if kind == socket.SOCK_STREAM:
            made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return made

    async def _receive(self, end: socket.socket, expected: bytes, progress: Progress) -> None:
        data = b""
        while len(data) < len(expected):
            if not (more := await self.loop.sock_recv(end, len(expected) - len(data))):
                raise ConnectionResetError
            data += more
            # An IDS reads data once it is acknowledged, so a delayed ACK would blur when that was.
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        progress.is_garbled |= data != expected

    # The clients

    def _queue(self, step: Step) -> None:
        if step.connection not in self.queues:
            self.queues[step.connection] = asyncio.Queue()
            self._spawn(self._be_client(step.connection))
        self.queues[step.connection].put_nowait(step)

    async def _be_client(self, connection: Connection) -> None:
        kind = socket.SOCK_STREAM if connection.is_tcp else socket.SOCK_DGRAM
        end = self._socket(self.network.client, connection.version, kind, connection.client_port)
        with suppress(OSError):
            while True:
                step = await self.queues[connection].get()
                await asyncio.sleep(step.delay)
                if step.exchange is not None:
                    await self._ask(end, step.verb, step.exchange)
                elif step.verb == "open":
                    await self._open(end, connection)
                elif connection.is_tcp:
                    end.shutdown(socket.SHUT_WR)

    async def _open(self, end: socket.socket, connection: Connection) -> None:
        self.history.opened[connection] = time.monotonic()
        await self.loop.sock_connect(end, (SERVER[connection.version], connection.server_port))
        if not connection.is_tcp:
            self._spawn(self._read_answers(end, connection))

    async def _ask(self, end: socket.socket, verb: str, exchange: Exchange) -> None:
        progress, request = self.history.exchanges[exchange], request_of(exchange)
        progress.began = min(progress.began, time.monotonic())
        if verb == "send start":
            return await self.loop.sock_sendall(end, request[: pause_at(exchange)])
        await self.loop.sock_sendall(end, request[pause_at(exchange) :] if verb == "send rest" else request)
        progress.sent = time.monotonic()
        if exchange.connection.is_tcp:
            await self._receive(end, answer_of(exchange), progress)
            progress.answered = time.monotonic()

    async def _read_answers(self, end: socket.socket, connection: Connection) -> None:
        """A query is never repeated, and the next does not wait for it."""
        while True:
            answer = await self.loop.sock_recv(end, 512)
            exchange = self.planned[connection.client_port][int.from_bytes(answer[:2])]
            self.history.exchanges[exchange].is_garbled |= answer != answer_of(exchange)
            self.history.exchanges[exchange].answered = time.monotonic()

    # The servers

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            end, (_, client_port, *_) = await self.loop.sock_accept(listener)
            self.sockets.append(end)
            self._spawn(self._be_server(end, self.planned[client_port]))

    async def _be_server(self, end: socket.socket, exchanges: list[Exchange]) -> None:
        with suppress(OSError):
            for exchange in exchanges:
                progress = self.history.exchanges[exchange]
                await self._receive(end, request_of(exchange), progress)
                progress.delivered = time.monotonic()
                await self.loop.sock_sendall(end, answer_of(exchange))
            await self.loop.sock_recv(end, 1)
            end.shutdown(socket.SHUT_WR)

    async def _answer_queries(self, end: socket.socket) -> None:
        while True:
            query, client = await self.loop.sock_recvfrom(end, 512)
            exchange = self.planned[client[1]][int.from_bytes(query[:2])]
            end.sendto(answer_of(exchange), client)
            self.history.exchanges[exchange].is_garbled |= query != request_of(exchange)
            self.history.exchanges[exchange].delivered = time.monotonic()
