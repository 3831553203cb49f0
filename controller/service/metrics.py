"""Prometheus metrics, read from the controller's own counters when they are asked for."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from controller.respond.settings import Label
from controller.service.core import SHED, Service

TOTALS = {
    "packet_ins": "Copies of packets that switches sent",
    "copies_lost": "Copies that the tap's meters or the switches dropped",
    "packets_counted": "Packets of benign flows that switches counted instead of copying",
    "packets_stopped": "Packets that drop and limit rules stopped",
    "packets_diverted": "Packets that rules sent to the controller instead of on their way",
    "packets_passed_on": "Those of them that it passed on",
    "flows": "Flows seen",
    "mutated_flows": "Flows judged to be padded or shaped",
    "judged_flows": "Flow images judged",
    "judged_windows": "Windows judged",
    "rules_failed": "Rules that a switch refused",
    "hosts_refused": "Hosts not learnt for want of room",
    "macs_forged": "MAC addresses claimed while their owner still answered",
    "malformed_messages": "OpenFlow messages that could not be read",
    "replaced_workers": "Workers that died or hung, and were replaced",
}


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        service, status = self._service, self._service.status()
        counters = Counter(status.counters)
        for name, meaning in TOTALS.items():
            yield CounterMetricFamily(f"floodwall_{name}", meaning, counters[name])
        for name, meaning, value in (
            ("switches", "Connected switches", status.switches),
            ("hosts", "Known hosts", status.hosts),
            ("live_flows", "Flows in the flow table", status.flows),
            ("rules", "Drop and limit rules in force", status.rules),
            ("open_incidents", "Detected incidents that have not ended", status.open_incidents),
            ("backlog", "Images that wait for a worker", service.runtime.pool.backlog),
            ("enforcing", "0 in observe mode", status.mode == "enforce"),
            ("reload_failed", "1 if the last reload was refused", bool(status.reload_error)),
            (
                "state_faults",
                "State files that are damaged or unwritable",
                len(status.state_faults),
            ),
        ):
            yield GaugeMetricFamily(f"floodwall_{name}", meaning, value)
        shed = {name.removeprefix("shed_"): counters[name] for name in SHED}
        opened = {label: service.recorder.opened[label] for label in get_args(Label)}
        yield _labelled("shed", "Work given up under load", "what", shed)
        yield _labelled("incidents", "Incidents opened", "label", opened)
        yield _labelled("webhook_events", "Webhook posts", "outcome", service.webhook.outcomes)


def registry(service: Service) -> CollectorRegistry:
    collectors = CollectorRegistry()
    collectors.register(Metrics(service))
    ProcessCollector(registry=collectors)
    return collectors


def _labelled(name: str, meaning: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(f"floodwall_{name}", meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
