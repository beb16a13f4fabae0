"""`corepin doctor`."""

import sys
from pathlib import Path
from typing import BinaryIO

import click

from corepin.cli.options import cluster_options, host_root_option, output_option
from corepin.cli.terminal import ANSWER_IS_NO, Failure, echo, echo_object
lazy from corepin.cli.inputs import capture
lazy from corepin.cli.inputs.cluster import open_cluster
lazy from corepin.cli.reports.diagnosis import diagnose
lazy from corepin.cli.views.diagnosis import draw_diagnosis
lazy from corepin.topology import sysfs


@click.command()
@click.option(
    "--save-sysfs",
    "archive",
    type=click.File("wb"),
    metavar="FILE.tar.gz",
    help="Instead, save the machine's trimmed sysfs for a bug report; - is standard output.",
)
@host_root_option
@output_option
@cluster_options
def doctor(
    archive: BinaryIO | None, host_root: Path | None, output: str | None, **cluster_flags: str | None
) -> None:
    """Check the installation, and say how to repair it.

    Exits with 3 if a check fails; a warning doesn't count.
    """
    if archive is not None:
        return _save(host_root or Path("/"), archive)
    if host_root:
        raise click.UsageError("--host-root goes with --save-sysfs")

    with open_cluster(**cluster_flags) as cluster:
        diagnosis = diagnose(cluster)
    if output:
        echo_object(diagnosis.dump(), output)
    else:
        echo(draw_diagnosis(diagnosis))
    sys.exit(0 if diagnosis.healthy else ANSWER_IS_NO)


def _save(root: Path, archive: BinaryIO) -> None:
    """Saves sysfs without running discovery, because a bug report may be about discovery failing."""
    if not (root / sysfs.CPUS).is_dir():
        raise Failure(f"{root} is not a host's root: {sysfs.CPUS} is missing")
    if archive.isatty():
        raise click.UsageError("--save-sysfs - writes an archive, so redirect it to a file")
    archive.write(capture.pack(root))
