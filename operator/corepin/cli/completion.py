"""`corepin completion`, and the names that it completes."""

from contextlib import suppress

import click
lazy from click.shell_completion import get_completion_class

from corepin.cli.terminal import Failure
from corepin.startup import quick_start
lazy from corepin.cli.inputs.cluster import open_cluster
lazy from corepin.kube.client import NODE_TOPOLOGIES

# kubectl runs this with the words so far, and takes one candidate a line.
_FOR_KUBECTL = """\
#!/bin/sh
COMP_WORDS="corepin $*" COMP_CWORD=$# _COREPIN_COMPLETE=bash_complete corepin | sed -n 's/^plain,//p'"""


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish", "kubectl"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a completion script.

    \b
    For a shell:            source <(corepin completion bash)
    For `kubectl corepin`:  save it on PATH as the program kubectl_complete-corepin
    """
    script = get_completion_class(shell)
    root = ctx.find_root().command
    click.echo(script(root, {}, "corepin", "_COREPIN_COMPLETE").source() if script else _FOR_KUBECTL)


def node_names(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    return _names(ctx, NODE_TOPOLOGIES, typed)


def pod_names(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    return _names(ctx, "/api/v1/namespaces/{namespace}/pods", typed)


@quick_start()
def _names(ctx: click.Context, path: str, typed: str) -> list[str]:
    flags = {flag: ctx.params.get(flag) for flag in ("kubeconfig", "context", "namespace")}
    with suppress(Failure), open_cluster(**flags) as cluster:  # an error message would garble the prompt
        names = cluster.names(path.format(namespace=cluster.namespace))
        return [name for name in names if name.startswith(typed)]
    return []
