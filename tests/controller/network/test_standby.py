from controller.network.standby import CLAIM, PATIENCE, Election


def run(ticks, *alive):
    """Who commands after so long, if each hears every beacon."""
    for _ in range(ticks):
        for beacon in [each.beacon for each in alive if each.tick()]:
            for each in alive:
                each.hear(beacon)
    return [each.commands for each in alive]


def test_a_standby_waits_for_silence_and_yields_when_the_primary_returns():
    standby = Election(standby=True)
    assert run(30, Election(standby=False), standby) == [True, False]
    assert run(PATIENCE, standby) == [True]
    assert run(CLAIM, Election(standby=False), standby) == [True, False]


def test_of_two_primaries_the_older_stands_by_and_returns_when_needed():
    older = Election(standby=False)
    assert run(10, older) == [True]
    assert run(30, older, Election(standby=False)) == [False, True]
    assert run(PATIENCE, older) == [True]


def test_of_two_standbys_that_take_over_together_one_goes_on():
    assert sorted(run(30, Election(standby=True), Election(standby=True))) == [False, True]
