import gc

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def unfrozen():
    """A command ends with gc.freeze(), which in this process would keep its garbage for good."""
    yield
    gc.unfreeze()
