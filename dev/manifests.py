"""Short ways to write pods."""

from corepin.api.base import Object


def container(
    name: str = "app", cpu: str = "", memory: str = "64Mi", limit: str | None = None, **more: object
) -> Object:
    """Guaranteed unless `limit` differs from `cpu` ("" is no limit); BestEffort with no `cpu`."""
    requests = {"cpu": cpu, "memory": memory} if cpu else {}
    limits = requests if limit is None else {"cpu": limit} if limit else {}
    return {"name": name, "image": "app", "resources": {"requests": requests, "limits": limits}, **more}


def pod(
    name: str,
    *containers: Object | str,
    init: tuple[Object, ...] = (),
    qos: str = "",
    namespace: str = "default",
    annotations: dict[str, str] | None = None,
    spec: Object | None = None,
    **options: str,
) -> Object:
    """A container given as text is `app` with that many CPUs. Options, as numa="single", are annotations."""
    ours = {f"corepin.dev/{key.replace('_', '-')}": value for key, value in options.items()}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": {"corepin.dev/qos-class": qos} if qos else {},
            "annotations": ours | (annotations or {}),
        },
        "spec": {
            "automountServiceAccountToken": False,
            "initContainers": list(init),
            "containers": [
                container(cpu=each) if isinstance(each, str) else each for each in containers or [""]
            ],
            **(spec or {}),
        },
    }
