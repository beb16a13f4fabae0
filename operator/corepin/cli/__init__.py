"""The command line. Each command imports what it needs only when it runs, so that `--help` is quick."""

import gc
from importlib import import_module

import click

# Each command is a function in a module of the same name.
COMMANDS = (
    "show",
    "explain",
    "top",
    "advise",
    "plan",
    "preview",
    "discover",
    "doctor",
    "crds",
    "completion",
    "run",
    "extender",
    "uninstall",
)
_LONG_LIVED = ("top", "advise", "run", "extender", "uninstall")
_KUBECTL_FLAGS = ("--kubeconfig", "--context", "--namespace", "-n")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """As with kubectl, the flags that choose a cluster may come before the command."""
        start = 0
        while start < len(args) and args[start].partition("=")[0] in _KUBECTL_FLAGS:
            start += 1 if "=" in args[start] else 2
        return super().parse_args(ctx, [*args[start : start + 1], *args[:start], *args[start + 1 :]])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="corepin")
@click.pass_context
def main(context: click.Context) -> None:
    """Topology-aware CPU pinning for Kubernetes nodes."""
    if context.invoked_subcommand not in _LONG_LIVED:
        # Garbage collection during the imports and at exit would take up to a fifth of the command's time.
        gc.disable()
        context.call_on_close(gc.enable)
        context.call_on_close(gc.freeze)
