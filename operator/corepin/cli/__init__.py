"""The command line. Each command imports what it needs only when it runs, so that `--help` is quick."""

from importlib import import_module

import click

# Each is the function of that name in the module of that name.
COMMANDS = ("show", "explain", "plan", "discover", "doctor", "crds", "run", "extender", "uninstall")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None


@click.group(cls=_Commands)
def main() -> None:
    """Topology-aware CPU pinning for Kubernetes nodes."""
