"""`corepin top`."""

import shutil
import sys
from contextlib import suppress
from itertools import islice

import click

from corepin.cli.completion import node_names
from corepin.cli.duration import Duration
from corepin.cli.options import cluster_options, output_option
from corepin.cli.terminal import Failure, echo, echo_object
lazy from corepin.cli.inputs.cluster import open_cluster
lazy from corepin.cli.inputs.sampler import Sampler
lazy from corepin.cli.reports.top import Top, collect
lazy from corepin.cli.views.usage import by_cause, draw_top
lazy from corepin.planner.status import topology_of
lazy from corepin.topology import Topology

ACROSS_NODES = 30  # containers
NO_WRAP, WRAP = "\x1b[?7l", "\x1b[?7h"


@click.command()
@click.argument("node", required=False, shell_complete=node_names)
@click.option("-w", "--watch", is_flag=True, help="Keep measuring until Ctrl-C.")
@click.option("--interval", type=Duration(), default="2s", show_default=True, help="How long to measure.")
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    help=f"Show only this many containers; 0 is all.  [default: all of NODE, or else {ACROSS_NODES}]",
)
@output_option
@cluster_options
def top(
    node: str | None,
    watch: bool,
    interval: float,
    limit: int | None,
    output: str | None,
    **cluster_flags: str | None,
) -> None:
    """Show how containers use their CPUs, and what disturbs them.

    Draws NODE's CPUs by load, or without one lists every node. Then come the containers, worst first: those
    of all namespaces, unless -n names one. It needs the right to get pods/proxy in the agents' namespace.
    """
    with open_cluster(**cluster_flags) as cluster:
        sampler = Sampler.of(cluster, node)
        topology = topology_of(cluster.status(sampler.nodes[0])) if len(sampler.nodes) == 1 else None
        limit = (0 if topology else ACROSS_NODES) if limit is None else limit
        report = collect(sampler.sample(interval), cluster_flags["namespace"], limit)
        if not report.nodes:
            raise Failure("; ".join(by_cause(report.unmeasured)))
        with suppress(KeyboardInterrupt):
            _show(report, topology, output, watch)
            while watch:
                _show(
                    collect(sampler.sample(interval), cluster_flags["namespace"], limit),
                    topology,
                    output,
                    watch,
                )


def _show(report: Top, topology: Topology | None, output: str | None, watch: bool) -> None:
    if output:
        click.echo("---\n" * (watch and output == "yaml"), nl=False)
        echo_object(report.dump(), output)
    elif watch and sys.stdout.isatty():
        lines = list(islice(draw_top(report, topology), shutil.get_terminal_size().lines - 1))
        click.clear()
        click.echo(NO_WRAP, nl=False)  # Wrapped lines would push the top of the frame off the screen.
        try:
            echo(lines)
        finally:
            click.echo(WRAP, nl=False)
    else:
        echo([*draw_top(report, topology), *[[]] * watch])
