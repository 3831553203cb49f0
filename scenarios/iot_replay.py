"""Captures of IoT devices are replayed, and nothing of theirs is blocked."""

from scenarios.replay import samples
from scenarios.stage import expectations as expect
from scenarios.stage.scenario import Scenario, main
from topologies.networks import Star

scenario = Scenario(
    __doc__,
    Star,
    [expect.no_rule_on_the_innocent, expect.benign_delivered()],
    built_in_trace=samples.smart_home,
)

if __name__ == "__main__":
    main()
