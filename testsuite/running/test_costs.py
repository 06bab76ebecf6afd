"""Guest instructions do not depend on the host's load, so each hit is held to its target."""

import pytest

from benchmarks import hits
from benchmarks.rig import BPF, MODULE, rig_for
from harness.running import AMD64, ARM32_TARGETS

pytestmark = pytest.mark.full

LIMITS = {
    MODULE: {"count": 150, "latency": 500, "print": 1200},
    BPF: {"count": 400, "latency": 1400, "print": 2000},
}


def test_a_hit_costs_no_more_than_its_limit():
    costs = {}
    with rig_for(AMD64) as rig, rig.guest() as guest:
        baseline = hits.measure_baseline(rig, guest)
        for tracer, limits in LIMITS.items():
            for script in limits:
                cost = hits.measure(rig, guest, tracer, script, baseline)
                if script == "print":
                    assert cost.delivered == hits.WRITES
                    cost = cost.in_all
                costs[tracer, script] = cost
    assert {
        key: cost for key, cost in costs.items() if not 0 < cost <= LIMITS[key[0]][key[1]]
    } == {}


@pytest.mark.parametrize("target", ARM32_TARGETS)
def test_a_whole_hit_in_thumb_code_costs_no_more_than_its_limit(target):
    with rig_for(target) as rig, rig.guest() as guest:
        assert 0 < hits.whole_user_hit(rig, guest, MODULE, "uprobe") <= 2000
