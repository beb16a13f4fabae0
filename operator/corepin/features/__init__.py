"""Each module here is one kind of setting, as pure functions from frozen inputs to settings.

A module defines any of `for_pod(context, pod)`, `for_node(context, node)` and `for_tuning(tuning)`. No list
names the modules, so a new feature is one new file.
"""

import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from typing import Any

from corepin.apply.setting import Setting
from corepin.features.inputs import Context, NodeInputs, PodInputs, TuningInputs
from corepin.features.tuning import Shortfall, TuningSetting


def pod_settings(context: Context, pod: PodInputs) -> list[Setting]:
    return [setting for feature in _features("for_pod") for setting in feature(context, pod)]


def node_settings(context: Context, node: NodeInputs) -> list[Setting]:
    return [setting for feature in _features("for_node") for setting in feature(context, node)]


def tuning_settings(tuning: TuningInputs) -> list[TuningSetting | Shortfall]:
    return [setting for feature in _features("for_tuning") for setting in feature(tuning)]


@cache
def _features(function: str) -> list[Callable[..., Iterable[Any]]]:
    modules = (import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__))
    return [getattr(module, function) for module in modules if hasattr(module, function)]
