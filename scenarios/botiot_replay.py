"""Bot-IoT is replayed from its pcaps or CSV files. Its bots get rules, and nothing else does."""

from ipaddress import ip_network
from pathlib import Path

from models.labels import Labelled
from scenarios.replay import samples
from scenarios.stage import expectations as expect
from scenarios.stage.scenario import Scenario, main
from topologies.networks import Star

# A CSV file names each record's category. In a pcap, the attack is what bots send to the servers.
TESTBED = Labelled(
    Path(),
    "ddos",
    attackers=tuple(map(ip_network, samples.BOTS)),
    victims=tuple(ip_network(f"192.168.100.{number}") for number in (3, 5, 6, 7)),
)

scenario = Scenario(
    __doc__,
    Star,
    [
        expect.attack_gets_a_rule,
        expect.no_rule_on_the_innocent,
        expect.benign_delivered(),
    ],
    built_in_trace=samples.botnet,
    is_attack=TESTBED.attack_mask,
)

if __name__ == "__main__":
    main()
