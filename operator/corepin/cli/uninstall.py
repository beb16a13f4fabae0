"""`corepin uninstall`."""

lazy import asyncio
lazy import signal

import click

lazy from corepin.kube.client import ApiError, connect
lazy from corepin.kube.uninstall import remove_agents


@click.command()
@click.option("--namespace", "-n", required=True, help="Where the chart is installed.")
@click.option(
    "--timeout",
    type=click.FloatRange(min=0),
    default=90,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for the agents to undo their work, and again for them to end.",
)
def uninstall(namespace: str, timeout: float) -> None:
    """Undo all pinning and remove the agents. `helm uninstall` runs this."""

    async def run() -> list[str]:
        async with connect() as client:
            task = asyncio.create_task(remove_agents(client, namespace, timeout))
            asyncio.get_running_loop().add_signal_handler(
                signal.SIGTERM, task.cancel
            )  # the task then cleans up
            return await task

    try:
        left = asyncio.run(run())
    except ApiError as error:
        raise click.ClickException(str(error)) from error
    except asyncio.CancelledError:
        raise click.Abort from None
    # The command still succeeds, because otherwise one dead node would block `helm uninstall`.
    for node in left:
        click.echo(f"{node}: its agent did not confirm, so containers may stay pinned until they restart")
    click.echo("The agents are removed." if left else "The agents have undone their work and are removed.")
