"""The fork server imports this module, to do once what each agent would do at its start."""

import gc
from importlib import import_module
from pkgutil import iter_modules

from pydantic import BaseModel

from corepin import features


def _build_validators(base: type[BaseModel]) -> None:
    for model in base.__subclasses__():
        if model.__module__.startswith("corepin."):
            model.model_rebuild()
        _build_validators(model)


for name in ("corepin.agent.main", "corepin.cli.run", "dev.forks", "dev.soak.process"):
    import_module(name)
for feature in iter_modules(features.__path__, f"{features.__name__}."):
    import_module(feature.name)
_build_validators(BaseModel)
gc.freeze()
