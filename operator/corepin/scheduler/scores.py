"""Verdicts as the scheduler's scores: fewer zones, then optimal distance, then a tight fit.

There are only eleven scores, so nodes are ranked among the candidates, not against an ideal.
"""

from collections import defaultdict
from collections.abc import Mapping

from corepin.scheduler.verdict import Verdict

# For the best span on offer, the next best and so on: the scores of its tightest, tighter and looser fits.
# The wide gap after the first keeps the scheduler's liking for empty nodes from costing a pod a zone.
BANDS = ((10, 9, 8), (4, 3, 3), (2, 2, 2), (1, 1, 1))


def scores(verdicts: Mapping[str, Verdict]) -> dict[str, int]:
    """By node; 0 where the pod would get no CPUs of its own."""
    spans: dict[tuple[int, bool], dict[str, int]] = defaultdict(dict)
    for node, verdict in verdicts.items():
        if verdict.pinned:
            spans[verdict.zones, verdict.distant][node] = verdict.slack
    result = dict.fromkeys(verdicts, 0)
    for rank, span in enumerate(sorted(spans)):
        slacks, (tightest, tighter, looser) = spans[span], BANDS[min(rank, len(BANDS) - 1)]
        least, most = min(slacks.values()), max(slacks.values())
        for node, slack in slacks.items():
            result[node] = tightest if slack == least else tighter if 2 * slack <= least + most else looser
    return result
