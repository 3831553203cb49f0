import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detector.flow_image import flow_images, sizes_and_gaps
from detector.mutations import MUTATIONS, mutate_heads, mutate_packets
from detector.packets import ARP, IPV4, LATER_FRAGMENT, TCP, blank

SIZES = np.array([[60, -60, 100, 128, -129, 1400] + [0] * 10], np.int16)
GAPS_S = np.array([[0, 0.3, 0.1, 0.2, 0.25, 0.15] + [0] * 10], np.float32)

packet = st.tuples(st.integers(20, 1500), st.sampled_from([1, -1]), st.floats(0, 100, width=32))
heads = st.lists(st.lists(packet, min_size=1, max_size=16), min_size=1, max_size=4)


def arrays(flows):
    sizes, gaps_s = np.zeros((len(flows), 16), np.int16), np.zeros((len(flows), 16), np.float32)
    for row, flow in enumerate(flows):
        sizes[row, : len(flow)] = [size * sign for size, sign, _ in flow]
        gaps_s[row, 1 : len(flow)] = [gap for *_, gap in flow[1:]]
    return sizes, gaps_s


def mutate(number, copies=1, **options):
    tiled = np.tile(SIZES, (copies, 1)), np.tile(GAPS_S, (copies, 1))
    sizes, gaps_s = mutate_heads(*tiled, number, np.random.default_rng(0), **options)
    return sizes[:, :6], gaps_s[:, 1:6]


@given(heads)
def test_an_image_gives_back_its_packets(flows):
    sizes, gaps_s = arrays(flows)
    images = flow_images(sizes, gaps_s)
    assert images.min() >= 0 and images.max() <= 1
    assert (sizes_and_gaps(images)[0] == sizes).all()
    assert sizes_and_gaps(images)[1] == pytest.approx(gaps_s, rel=1e-4, abs=1e-8)


@given(heads, st.sampled_from(list(MUTATIONS)), st.booleans(), st.booleans())
def test_a_mutation_keeps_packets_valid_and_in_order(flows, number, varied, one_sided):
    sizes, gaps_s = arrays(flows)
    where = sizes > 0 if one_sided else None
    new, new_gaps_s = mutate_heads(sizes, gaps_s, number, np.random.default_rng(0), where, varied)
    assert (np.sign(new) == np.sign(sizes)).all()
    assert (np.abs(new) <= 1500).all()
    assert (new_gaps_s >= 0).all() and (new_gaps_s[:, 0] == 0).all()
    assert number == 6 or (np.abs(new) >= np.abs(sizes)).all()
    assert not one_sided or (new == sizes)[sizes < 0].all()


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        (1, [1500, -1500, 1500, 1500, -1500, 1500]),
        (2, [128, -128, 128, 128, -256, 1408]),
        (3, [64, -64, 128, 128, -256, 1500]),
        (4, [100, -100, 100, 1500, -1500, 1500]),
    ],
)
def test_fixed_padding_gives_the_stated_sizes(number, expected):
    sizes, gaps_s = mutate(number)
    assert sizes[0].tolist() == expected
    assert gaps_s[0] == pytest.approx(GAPS_S[0, 1:6])


def test_random_padding_is_uniform_up_to_the_mtu():
    last = mutate(5, copies=3000)[0][:, 5]
    assert (last.min(), last.max()) == (1400, 1500)


def test_gaussian_mutations_keep_the_flows_own_statistics():
    assert np.median(np.abs(mutate(6, 3000)[0])) == pytest.approx(np.abs(SIZES).sum() / 6, rel=0.05)
    gaps_s = mutate(9, 3000)[1]
    assert (gaps_s.mean(), gaps_s.std()) == pytest.approx((0.2, GAPS_S[0, 1:6].std()), rel=0.05)


@pytest.mark.parametrize("number", [7, 10])
def test_each_flow_draws_one_constant_gap(number):
    gaps_ms = np.rint(mutate(number, 200)[1] * 1000)
    assert (gaps_ms == gaps_ms[:, :1]).all()
    assert set(gaps_ms[:, 0]) == {10, 20, 50, 100}


def test_variable_gaps_fill_their_range():
    gaps_s = mutate(8, 1000)[1]
    assert (gaps_s.min(), gaps_s.max()) == pytest.approx((0.005, 0.1), abs=2e-4)


def test_training_varies_the_parameters():
    assert len(np.unique(mutate(2, 200, varied=True)[0][:, 0])) > 8


def exchange():
    """Two flows of three requests, each answered after 1 ms."""
    packets = blank(12)
    request = np.arange(12) % 2 == 0
    client = 1000 + np.arange(12) // 2 % 2
    packets["time"] = np.arange(12) // 2 + 0.001 * ~request
    packets["ethertype"], packets["protocol"], packets["size"] = IPV4, TCP, 60
    packets["src_lo"], packets["dst_lo"] = np.where(request, 1, 2), np.where(request, 2, 1)
    packets["sport"], packets["dport"] = (
        np.where(request, client, 80),
        np.where(request, 80, client),
    )
    return packets, request


def test_replies_follow_shaped_requests():
    packets, request = exchange()
    shaped = mutate_packets(packets, 7, np.random.default_rng(0), where=request)
    for client, start in ((1000, 0), (1001, 1)):
        sent, answered = (shaped["time"][shaped[port] == client] for port in ("sport", "dport"))
        assert sent[0] == start
        assert sent[2] - sent[1] == pytest.approx(sent[1] - sent[0]) and sent[1] - sent[0] < 0.11
        assert answered - sent == pytest.approx([0.001] * 3)


def test_fragments_and_other_frames_keep_their_sizes():
    packets, _ = exchange()
    packets["fragment"][0], packets["ethertype"][1], packets["size"][2] = LATER_FRAGMENT, ARP, 9000
    padded = mutate_packets(packets, 1, np.random.default_rng(0))
    assert padded["size"].tolist() == [60, 60, 9000] + [1500] * 9
    assert len(mutate_packets(packets[:0], 10, np.random.default_rng(0))) == 0
