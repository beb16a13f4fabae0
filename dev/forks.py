"""Forks processes from a server that has imported the agent, which saves a second of CPU time each."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Sequence
from multiprocessing.process import BaseProcess
from pathlib import Path

from corepin.cli import main

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["dev.preload"])


def fork(target: Callable[..., object], *arguments: object) -> BaseProcess:
    process = _context.Process(target=target, args=arguments)
    process.start()
    return process


def run_corepin(arguments: Sequence[str], env: dict[str, str], log: Path) -> None:
    """Runs the command line in a forked process. The PYTHON* variables come too late to have an effect."""
    os.environ.clear()
    os.environ.update(env)
    with log.open("a") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    main(arguments, prog_name="corepin")
