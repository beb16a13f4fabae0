"""`corepin extender`."""

import click

lazy from corepin.kube.client import ApiError
lazy from corepin.scheduler.main import main


@click.command()
@click.option(
    "--port", type=click.IntRange(1, 65535), default=8888, show_default=True, help="For plain HTTP."
)
@click.option(
    "--address",
    default="127.0.0.1",
    show_default=True,
    help="Whoever can reach it can bind pods, so only the scheduler should.",
)
def extender(port: int, address: str) -> None:
    """Run the kube-scheduler extender, with in-cluster credentials or else KUBECONFIG."""
    try:
        main(address, port)
    except (ApiError, OSError) as error:
        raise click.ClickException(str(error)) from error
