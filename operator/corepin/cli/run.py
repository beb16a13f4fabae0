"""`corepin run`."""

from pathlib import Path
from typing import Any

import click

lazy from corepin.agent.main import main
lazy from corepin.agent.options import Options
lazy from corepin.kube.client import ApiError
lazy from corepin.topology import DiscoveryError


@click.command()
@click.option("--node-name", required=True, envvar="NODE_NAME", help="The Node that this is.")
@click.option(
    "--host-root", type=click.Path(path_type=Path), default="/", help="Where the host's folders are mounted."
)
@click.option(
    "--metrics-port",
    type=click.IntRange(0, 65535),
    default=9464,
    show_default=True,
    help="For /metrics, /healthz and /readyz. 0 serves nothing.",
)
@click.option(
    "--fallback-policy",
    type=click.Path(path_type=Path),
    help="A JSON file with the policy spec to use while no CPUPolicy selects the node.",
)
@click.option("--agent-pod", envvar="AGENT_POD", metavar="NAMESPACE/NAME", help="The Pod that this runs in.")
@click.option("--publish-only", is_flag=True, help="Write nothing on the host, whatever the policy says.")
@click.option(
    "--irqbalance-folder",
    type=click.Path(path_type=Path),
    help="The folder of irqbalance's socket, if it is not run/irqbalance under the host's root.",
)
@click.option("--log-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
def run(**options: Any) -> None:
    """Run the node agent, with in-cluster credentials or else KUBECONFIG."""
    try:
        main(Options(**options))
    except (ApiError, DiscoveryError, OSError) as error:
        raise click.ClickException(str(error)) from error
