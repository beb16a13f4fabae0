"""Wires the extender together, and runs it until a signal stops it."""

import asyncio
import logging
import signal

from aiohttp import web

from corepin.cluster.client import connect
from corepin.scheduler.feed import feed
from corepin.scheduler.fleet import Fleet
from corepin.scheduler.server import application
from corepin.scheduler.verbs import Verbs

log = logging.getLogger(__name__)


def main(address: str, port: int) -> None:
    """Raises ApiError without credentials, and OSError if it can't listen."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    asyncio.run(_serve(address, port))


async def _serve(address: str, port: int) -> None:
    fleet, stopping = Fleet(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with connect() as client:
        runner = web.AppRunner(application(fleet, Verbs(fleet, client)), access_log=None, shutdown_timeout=5)
        await runner.setup()
        try:
            await web.TCPSite(runner, address, port).start()
            log.info("serving on %s port %d", address, port)
            # A feed that fails ends the process, which is better than answering from a frozen mirror.
            async with asyncio.TaskGroup() as group:
                feeds = [group.create_task(feed(client, each)) for each in (fleet.topologies, fleet.pods)]
                await stopping.wait()
                for task in feeds:
                    task.cancel()
        finally:
            await runner.cleanup()
