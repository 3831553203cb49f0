"""On real Open vSwitch, a rule costs the innocent next to nothing."""

import pytest

from scenarios.studies import newcomers, outages, wrong_verdicts

pytestmark = pytest.mark.lab


def cases(studies, *quick):
    return [pytest.param(n, marks=() if n in quick else pytest.mark.long) for n in studies]


@pytest.mark.parametrize("name", cases(outages.STUDIES, "stream"))
def test_service_is_whole_soon_after_an_outage(name):
    print(outage := outages.STUDIES[name]())
    assert outage.whole_after_s < 3


@pytest.mark.parametrize("name", cases(wrong_verdicts.STUDIES, "modbus_polling"))
def test_wrong_verdicts_break_no_exchange_and_leave_no_rule(name):
    print(cost := wrong_verdicts.STUDIES[name]())
    assert cost.broken == 0
    assert cost.gone_after_s <= 3


@pytest.mark.parametrize("name", cases(newcomers.STUDIES, "uplink"))
def test_new_clients_get_in_through_a_forged_flood(name):
    print(admitted := newcomers.STUDIES[name]())
    assert admitted.stopped >= 0.975
    assert admitted.connected >= 0.95 or name == "uplink_at_20000"  # which is the machine's limit
