import networkx as nx
import pytest

from topologies.networks import BotIot, Mesh, SmartHome, Tree, topos


def switch_graph(topology):
    graph = nx.Graph(topology.links())
    return graph.subgraph(topology.switches())


@pytest.mark.parametrize("name", topos)
def test_every_host_has_its_own_number_and_a_way_to_the_internet(name):
    topology = topos[name]()
    numbers = [topology.nodeInfo(host)["number"] for host in topology.hosts()]
    assert len(set(numbers)) == len(numbers)
    assert "internet" in topology.hosts()
    assert nx.is_connected(nx.Graph(topology.links()))


def test_sizes_follow_the_parameters():
    assert len(SmartHome(sensors=7, cameras=2, wireless=3).hosts()) == 2 + 7 + 2 + 4 + 1
    assert sum(host.startswith("bot") for host in BotIot().hosts()) == 4
    tree = Tree(depth=3, fanout=2)
    assert nx.is_tree(switch_graph(tree))
    assert (len(tree.switches()), len(tree.hosts())) == (7, 8 + 1)


@pytest.mark.parametrize("switches", [3, 4, 20])
def test_a_mesh_survives_the_loss_of_any_link(switches):
    mesh = Mesh(switches=switches, hosts=60)
    assert nx.edge_connectivity(switch_graph(mesh)) >= 2
    assert len(mesh.links()) == len(nx.Graph(mesh.links()).edges)
