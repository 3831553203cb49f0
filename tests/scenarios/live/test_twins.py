"""On real Open vSwitch, heavy traffic is limited where it does harm and nowhere else."""

import pytest

from scenarios.studies import twins
from tests.scenarios.live.test_wrong_rules import cases

pytestmark = pytest.mark.lab


@pytest.mark.parametrize("name", cases(twins.STUDIES, "http_harmful", "http_borne"))
def test_only_harm_earns_a_limit_and_the_other_client_is_served_again(name):
    print(twin := twins.STUDIES[name]())
    if name.endswith("_borne"):
        assert twin.rules == 0, twin.reason
    else:
        assert twin.first_rule_s < 3
        assert twin.late_ms < max(3 * twin.calm_ms, 5)  # below that, the lab's own noise
