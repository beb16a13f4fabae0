"""Runs the agent until it gets a signal."""

import asyncio
import gc
import logging
import resource
import signal
from contextlib import suppress

from pythonjsonlogger.json import JsonFormatter

from corepin.agent.options import Options
from corepin.agent.server import serving
from corepin.agent.wiring import Agent
from corepin.kube.client import connect

log = logging.getLogger(__name__)
LOG_FIELDS = "%(asctime)s %(levelname)s %(name)s %(message)s"


def main(options: Options) -> None:
    """Raises DiscoveryError, ApiError if there are no credentials, and OSError if the port is taken."""
    handler = logging.StreamHandler()
    handler.setFormatter((JsonFormatter if options.log_format == "json" else logging.Formatter)(LOG_FIELDS))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("corepin").setLevel(logging.INFO)
    logging.getLogger("kopf").setLevel(logging.CRITICAL)  # We log each failure of a watch ourselves, once.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # Then fewer cgroup files are kept open.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    gc.freeze()  # Otherwise each full collection walks every imported module while a container waits.
    asyncio.run(_run(options))


async def _run(options: Options) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with connect() as client:
        agent = Agent(options, client)
        async with serving(options, agent.reporter, agent.poller), asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in agent.jobs()]
            await stopping.wait()
            log.info("stopping on a signal; containers keep their CPUs")
            await agent.stop()
            for task in tasks:
                task.cancel()
