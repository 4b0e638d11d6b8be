"""Passes TCP connections on to a Unix socket, byte for byte."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress


@contextmanager
def relay(listener: socket.socket, unix_path: str) -> Iterator[None]:
    """Relays from a background thread until the block ends, then closes every connection."""
    stop = asyncio.Event()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, asyncio.CancelledError):
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            inner_reader, inner_writer = await asyncio.open_unix_connection(unix_path)
            await asyncio.gather(_copy(reader, inner_writer), _copy(inner_reader, writer))

    async def accept() -> None:
        with closing(await asyncio.start_server(connect, sock=listener)):
            await stop.wait()

    loop = asyncio.new_event_loop()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(accept())

    thread = threading.Thread(target=run, name="relay", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
