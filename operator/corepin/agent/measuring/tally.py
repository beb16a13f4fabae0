"""The counters of one run of one container."""

from corepin.agent.measuring.cpus import Disturbance
from corepin.agent.usage_controller import LEAST_THROTTLED_USAGE
from corepin.api import usage as api
from corepin.api.base import Object
from corepin.host.cgroups import Layout
from corepin.host.files import Files
from corepin.sources.usage import Counters, read_cgroup, read_wait, since

_FILES, _NOTHING = Files(), Counters(0, 0)


class Tally:
    """Owns the last counters of a container and of its pod, and the throttling that it got from either."""

    def __init__(self, pod: str, layers: tuple[str, ...]) -> None:
        self._pod, self._cgroup = pod, layers[-1]
        self._own: Counters | None = None
        self._of_pod: Counters | None = None
        self._step: Counters | None = None
        self._waited: float | None = None
        self._throttled, self._periods, self._throttled_periods = 0.0, 0, 0
        self.disturbance: Disturbance | None = None

    @property
    def exists(self) -> bool:
        return self._own is not None

    @property
    def last_use(self) -> float | None:
        """Its CPU time between the last two readings."""
        return self._step.seconds if self._step else None

    def read_use(self, layout: Layout) -> None:
        before, self._own = self._own, read_cgroup(_FILES, layout, self._cgroup)
        self._step = since(before, self._own)

    def read_delays(self, layout: Layout, limit: int, seconds: float) -> None:
        """The kernel may throttle only the pod, whose quota can equal its container's or be the only one.

        That counts for each of the pod's containers, except those that used too little to be its cause.
        """
        self._waited = read_wait(layout, self._cgroup)
        before, self._of_pod = self._of_pod, read_cgroup(_FILES, layout, self._pod)
        step, of_pod = self._step or _NOTHING, since(before, self._of_pod) or _NOTHING
        least = LEAST_THROTTLED_USAGE * (limit / 1000 * seconds if limit else of_pod.seconds)
        causes = [step, of_pod] if step.seconds >= least else [step]
        # Equal quotas run out together and are refilled at different times, so the longer wait counts.
        self._throttled += max(cause.throttled_seconds for cause in causes)
        most_often = max(causes, key=lambda cause: cause.throttled)
        self._periods += most_often.periods
        self._throttled_periods += most_often.throttled

    def counters(
        self, container_id: str, facts: Object, pin: api.PinCounters | None
    ) -> api.ContainerCounters:
        return api.ContainerCounters(
            **facts,
            id=container_id,
            used=(self._own or _NOTHING).seconds,
            waited=self._waited,
            throttled=self._throttled,
            periods=self._periods,
            throttled_periods=self._throttled_periods,
            pin=pin,
        )
