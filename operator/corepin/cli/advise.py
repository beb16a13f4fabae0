"""`corepin advise`."""

import sys

import click

from corepin.cli.completion import node_names
from corepin.cli.duration import Duration
from corepin.cli.options import cluster_options, output_option
from corepin.cli.terminal import Failure, echo, echo_object
lazy from corepin.cli.inputs.cluster import open_cluster
lazy from corepin.cli.inputs.sampler import Sampler
lazy from corepin.cli.reports.advice import advise_on
lazy from corepin.cli.views.advice import draw_advice
lazy from corepin.cli.views.usage import by_cause


@click.command()
@click.argument("node", required=False, shell_complete=node_names)
@click.option("--duration", type=Duration(), default="30s", show_default=True, help="How long to measure.")
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    default=20,
    show_default=True,
    help="Name only this many containers for each problem; 0 is all.",
)
@output_option
@cluster_options
def advise(
    node: str | None, duration: float, limit: int, output: str | None, **cluster_flags: str | None
) -> None:
    """Say which containers to pin, unpin, resize or let burst.

    Measures NODE, or every node, so run it at a busy time. It covers all namespaces, unless -n names one,
    and changes nothing. It needs the right to get pods/proxy in the agents' namespace.
    """
    with open_cluster(**cluster_flags) as cluster:
        sampler = Sampler.of(cluster, node)
        if sys.stderr.isatty():
            click.echo(f"Measuring for {duration:g} s...", err=True)
        advice = advise_on(sampler.sample(duration), cluster_flags["namespace"], limit)
    if not advice.nodes:
        raise Failure("; ".join(by_cause(advice.unmeasured)))
    if output:
        echo_object(advice.dump(), output)
    else:
        echo(draw_advice(advice))
