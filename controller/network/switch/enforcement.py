"""The rules of one switch: placed, counted, read back, and put back when they vanish.

It outlives the switch's connection, so rules wait here while the switch is away.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from controller.network.context import Context
from controller.network.openflow import messages
from controller.network.openflow.channel import TABLE_FULL, Channel, Refusal
from controller.network.openflow.messages import Entry, FlowStats, Slot, ofp
from controller.network.switch import cookies, renewal
from controller.network.switch.cookies import Kind
from controller.network.switch.meters import Meters
from controller.network.switch.pipeline import FRONT_TABLES, PLAIN_TABLES, RULES
from controller.network.switch.scopes import to_match, to_scope
from controller.network.switch.survey import Features
from controller.network.switch.tables import Tables
from controller.rules import Action, Allow, Count, Divert, Drop, Limit, Rule, Scope

log = logging.getLogger(__name__)
MAX_TIMEOUT_S = 0xFFFF
MARGIN_S = 2  # a switch's clock and ours disagree about when a rule ends
DIVERTED_BUDGET, LEAST_DIVERTED = 4.0, 0.25
"""What a switch's rules may divert in all, and each at the least, in units of `tap_rate`."""
STOPPING = Drop | Limit | Divert
MAX_ATTEMPTS = 8
GIVEN_UP_AT_ONCE = 8


class Unfit(Exception):
    """The switch cannot hold this rule."""


class Site(NamedTuple):
    """A connected switch, as far as its rules need it."""

    channel: Channel
    features: Features
    meters: Meters
    tables: Tables
    ports_for: Callable[[Scope], tuple[int, ...]]


@dataclass(slots=True)
class Placement:
    rule: Rule
    state: Literal["pending", "installed", "failed"] = "pending"
    note: str = ""  # why it failed
    packets: int = 0  # matched, before any meter
    octets: int = 0
    stopped: int = 0
    passed_on: int = 0  # of what it diverted, since its counter was last read
    entry: Entry | None = None
    ends_at: float = 0.0  # in the switch
    readings: tuple[int, int] = (0, 0)
    idle: bool = False


class Enforcement:
    def __init__(self, dpid: int, context: Context) -> None:
        self.placements: dict[int, Placement] = {}
        self._dpid, self._context = dpid, context
        self._site: Site | None = None
        self._owners: dict[Slot, int] = {}
        self._diverted_share = DIVERTED_BUDGET
        self._withdrawn: dict[int, float] = {}  # rules removed while the switch was away

    @property
    def empty(self) -> bool:
        return not (self.placements or self._withdrawn)

    def install(self, rule: Rule) -> None:
        placement = self.placements.get(rule.id)
        news = placement is None or placement.rule.action != rule.action
        level = logging.INFO if news and not isinstance(rule.action, Count) else logging.DEBUG
        lifetime_s = rule.expires_at - self._context.now
        text = "Rule %d: %s %s for %.0f s: %s"
        log.log(level, text, rule.id, rule.action, rule.scope, lifetime_s, rule.reason)
        placement = self.placements.setdefault(rule.id, Placement(rule))
        placement.rule, placement.state = rule, "pending"
        self._place(placement)

    def remove(self, rule: Rule) -> None:
        if placement := self.placements.pop(rule.id, None):
            if isinstance(rule.action, STOPPING):
                log.info("Rule %d ended after %d packets", rule.id, placement.packets)
            if self._site is None:
                self._withdrawn[rule.id] = placement.ends_at
            self._take_out(placement)

    def attach(self, site: Site, found: list[tuple[Entry, FlowStats]]) -> None:
        self._site = site
        present = {cookies.value_of(entry.cookie) for entry, _ in found}
        # A pass has a higher priority than its rule, and so comes once that is known.
        for entry, stats in sorted(found, key=lambda pair: pair[0].priority):
            self._read_back(site, entry, stats)
        self._withdrawn.clear()
        self._restore(present)
        for placement in list(self.placements.values()):
            if placement.state == "pending":
                self._place(placement)

    def detach(self) -> None:
        self._site = None

    def forget(self, rule_ids: set[int]) -> None:
        """Let go of rules that are now another controller's to keep or to release."""
        self.placements = {k: each for k, each in self.placements.items() if k not in rule_ids}
        self._owners = {slot: key for slot, key in self._owners.items() if key not in rule_ids}

    def tick(self) -> None:
        now = self._context.now
        self._withdrawn = {rule: end for rule, end in self._withdrawn.items() if end > now}
        for placement in list(self.placements.values()):
            if placement.rule.expires_at + MARGIN_S <= now:
                self.remove(placement.rule)
            elif placement.state == "installed" and (
                placement.ends_at < min(now + 60, placement.rule.expires_at - 60)
            ):
                self._place(placement)  # it is to last longer than a switch can count
        if self._site and self._owners:
            self._share_diverting(self._site)
            request = messages.flow_stats_request(cookies.cookie(Kind.RULE), cookies.KIND_MASK)
            self._site.channel.send(request, self._counted)

    def limits(self) -> dict[int, Placement]:
        """The limit rules, by their meters."""
        limits = (p for p in self.placements.values() if isinstance(p.rule.action, Limit))
        return {p.entry.meter: p for p in limits if p.entry}

    def passed_on(self, rule_id: int) -> None:
        self._context.totals["packets_passed_on"] += 1
        if placement := self.placements.get(rule_id):
            placement.passed_on += 1

    def _place(self, placement: Placement, attempt: int = 0) -> None:
        site, now = self._site, self._context.now
        if site is None:
            return
        rule, old = placement.rule, placement.entry
        try:
            entry = self._entry(site, rule)
        except Unfit as error:
            self._fail(placement, str(error))
            return
        lifetime_s = math.ceil(min(max(rule.expires_at - now, 1), MAX_TIMEOUT_S))
        placement.entry, placement.ends_at = entry, now + lifetime_s
        self._owners[entry.slot] = rule.id

        def refused(refusal: Refusal) -> None:
            if placement.entry is not entry:
                return
            needed = rule.action not in (Count(), Allow(needed=False))
            if refusal == TABLE_FULL and needed and self._make_room(site, attempt):
                self._place(placement, attempt + 1)
            else:
                self._fail(placement, f"the switch refused it: {refusal}")

        def confirmed() -> None:
            if placement.entry is entry:
                placement.state = "installed"
                self._context.listener.installed(rule.id)

        idle_s = renewal.idle_timeout(lifetime_s, rule.renewed_until - rule.expires_at)
        copy_bytes = ofp.OFPCML_NO_BUFFER if rule.action == Divert() else messages.COPY_BYTES
        site.channel.send(messages.add(entry, lifetime_s, idle_s, copy_bytes), on_refusal=refused)
        site.channel.barrier(confirmed)
        if old and old.slot != entry.slot:
            self._delete(site, old)
        if not entry.meter:
            site.meters.release(rule.id)

    def _entry(self, site: Site, rule: Rule) -> Entry:
        action, pipeline = rule.action, site.features.pipeline
        if isinstance(action, Count) and not pipeline.pipelined:
            raise Unfit("the switch has no tap table")
        table = pipeline.tap if isinstance(action, Count) else pipeline.guard
        mark = cookies.cookie(Kind.RULE, rule.id, rule.label)
        entry = Entry(table, RULES + rule.priority, to_match(rule.scope), mark)
        if (owner := self._owners.get(entry.slot, rule.id)) != rule.id:
            raise Unfit(f"rule {owner} already matches the same packets")
        if isinstance(action, Divert):  # without a meter it goes unlimited, as the tap does
            meter = self._diverting_meter(site, rule.id)
            return pipeline.to_us(entry._replace(cookie=mark | cookies.DIVERTS, meter=meter))
        if isinstance(action, Limit):
            entry = entry._replace(meter=site.meters.provide(rule.id, action.rate, action.rate))
            if not entry.meter:
                raise Unfit(f"the switch has no meter{' left' if site.features.meters else 's'}")
        if isinstance(action, Drop | Count):
            return entry
        if pipeline.pipelined:
            return entry._replace(goto=pipeline.forward)
        return pipeline.to_us(entry._replace(outputs=pipeline.onward or site.ports_for(rule.scope)))

    def _diverting_meter(self, site: Site, rule_id: int) -> int:
        rate = round(self._context.settings.tap_rate * self._diverted_share)
        return site.meters.provide(rule_id, rate, self._context.settings.tap_burst)

    def _share_diverting(self, site: Site) -> None:
        """Share the switch's budget for diverted packets among the rules that are busy."""
        diverting = {k: p for k, p in self.placements.items() if isinstance(p.rule.action, Divert)}
        busy = sum(not placement.idle for placement in diverting.values())
        share = max(DIVERTED_BUDGET / 2 ** math.ceil(math.log2(max(busy, 1))), LEAST_DIVERTED)
        if share != self._diverted_share:
            self._diverted_share = share
            for rule_id, placement in diverting.items():
                if placement.entry and placement.entry.meter:
                    self._diverting_meter(site, rule_id)

    def _make_room(self, site: Site, attempt: int) -> bool:
        """Give up the entry that is worth least. Some switches share room among their tables."""
        if attempt >= MAX_ATTEMPTS:
            return False
        made = site.tables.give_up(Kind.SPARE, 1 << attempt)
        if not made:
            installed = [p for p in self.placements.values() if p.state == "installed"]
            counting = [p for p in installed if isinstance(p.rule.action, Count)]
            idle = [p for p in installed if p.idle and isinstance(p.rule.action, STOPPING)]
            idle = [p for p in idle if p.rule.label != "manual"]
            victims = counting[:GIVEN_UP_AT_ONCE] + (idle[:1] if attempt else [])
            for victim in victims:
                self._fail(victim, "it gave way in a full flow table")
            made = site.tables.give_up(Kind.ROUTE, GIVEN_UP_AT_ONCE) or bool(victims or idle)
        site.channel.barrier()
        return made

    def _fail(self, placement: Placement, why: str) -> None:
        rule = placement.rule
        level = logging.DEBUG if isinstance(rule.action, Count) else logging.ERROR
        log.log(level, "Rule %d failed: %s", rule.id, why)
        self._take_out(placement)
        placement.state, placement.note = "failed", why
        self._context.totals["rules_failed"] += 1
        self._context.listener.failed(rule.id, why, self._context.now)

    def _take_out(self, placement: Placement) -> None:
        if placement.entry:
            self._delete(self._site, placement.entry)
            placement.entry = None
        if self._site:
            self._site.meters.release(placement.rule.id)

    def _delete(self, site: Site | None, entry: Entry) -> None:
        self._owners.pop(entry.slot, None)
        if site:
            site.channel.send(messages.delete(entry))

    def _read_back(self, site: Site, entry: Entry, stats: FlowStats) -> None:
        rule_id, now = cookies.value_of(entry.cookie), self._context.now
        if rule_id in self._withdrawn:
            site.channel.send(messages.delete(entry))
            return
        rate = site.meters.adopt(rule_id, entry.meter)
        pipeline = site.features.pipeline
        # It may have been placed for another kind of forwarding, or for another controller id.
        fits = entry.table in pipeline.tables
        fits &= not entry.outputs or entry.controller == pipeline.controller
        if placement := self.placements.get(rule_id):
            placement.entry = placement.entry or entry  # so that it goes, if the rule has moved
            if not fits and placement.state == "installed":
                placement.state = "pending"
            return
        taps = {PLAIN_TABLES[-1], FRONT_TABLES[-1], pipeline.tap} - {pipeline.guard}
        action: Action = Count() if entry.table in taps else Drop()
        if cookies.diverts(entry.cookie):
            action = Divert()
        elif entry.meter:
            action = Limit(rate)
        elif entry.goto or entry.outputs:
            action = Allow()
        scope, label = to_scope(self._dpid, entry.match), cookies.label_of(entry.cookie)
        ends_at = now + stats.lifetime_s - stats.age_s
        reason = "adopted from the switch"
        rule = Rule(rule_id, scope, action, entry.priority - RULES, ends_at, label, reason)
        if beyond_s := renewal.beyond_s(stats.lifetime_s, stats.idle_s):
            rule = replace(rule, renewed_until=ends_at + beyond_s)
        self.placements[rule_id] = Placement(
            rule, "installed" if fits else "pending", entry=entry, ends_at=ends_at
        )
        self._owners[entry.slot] = rule_id
        if not isinstance(action, Count):
            log.info("Rule %d: %s %s: %s", rule_id, action, scope, reason)
        self._context.listener.adopt(rule, now)

    def _counted(self, body: bytes) -> None:
        found = {cookies.value_of(stats.cookie): stats for stats in messages.flow_stats(body)}
        for rule_id, stats in found.items():
            if placement := self.placements.get(rule_id):
                self._count(placement, stats)
        for placement in self._restore(set(found)):
            self._place(placement)

    def _count(self, placement: Placement, stats: FlowStats) -> None:
        # Some switches start the counters afresh when a rule is renewed.
        packets, octets = placement.readings if stats.packets >= placement.readings[0] else (0, 0)
        new = stats.packets - packets
        placement.packets += new
        placement.octets += stats.octets - octets
        placement.readings, placement.idle = (stats.packets, stats.octets), not new
        context = self._context
        if isinstance(placement.rule.action, Count):
            context.totals["packets_counted"] += new
        elif isinstance(placement.rule.action, Drop | Divert):
            passed = min(new, placement.passed_on)  # the counter lags behind what we pass on
            placement.passed_on -= passed
            placement.stopped += new - passed
            context.totals["packets_stopped"] += new - passed
        context.listener.counted(
            placement.rule.id, placement.packets, placement.octets, context.now
        )

    def _restore(self, present: set[int]) -> list[Placement]:
        """Mark the rules that should be in the switch, and are not, as pending."""
        soon = self._context.now + MARGIN_S
        vanished = [
            placement
            for rule_id, placement in self.placements.items()
            if placement.state == "installed"
            and placement.ends_at > soon
            and rule_id not in present
        ]
        for placement in vanished:
            placement.state, placement.readings = "pending", (0, 0)
            if self._site and placement.entry:
                self._site.meters.release(placement.rule.id)  # it may have gone too
        if vanished:
            text = "%d rules vanished from switch %x and are put back. Is its fail_mode secure?"
            log.warning(text, len(vanished), self._dpid)
        return vanished
