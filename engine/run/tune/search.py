"""Chooses which remedies race, keeps those that are faster and still right, and confirms them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from ...analysis.compare.gain import MATTERS
from ...nouns import counted
from ...remedies.option import Option, Stage, labelled
from ...session.events import Chosen, Kept, Tried
from ...session.spec import Agreement, Tune
from ...stats.estimate import Estimate, product
from ...units import format_seconds
from .arena import Arena, Config, Outcome, Plan
from .checks import AGREES, Checks

WORTH_TRYING = 0.06  # of a step, that a remedy could save at the very most
NOTICED = 1.0  # seconds, by less than which two starts differ by chance
CONFIRMING_PAIRS = 5
FOR_CONFIRMING = 0.3  # of the time
SECONDS_TO_COMPILE = 30.0  # a guess, for the time that is left


@dataclass(frozen=True)
class _Standing:
    """A configuration that is faster than the original, and agrees with it."""

    config: Config = ()
    speedup: Estimate = Estimate(1.0, 1.0, 1.0)  # noqa: RUF009
    agreement: Agreement | None = None
    outcome: Outcome = field(default_factory=Outcome)


class Search:
    def __init__(
        self,
        arena: Arena,
        checks: Checks,
        asked: Tune,
        step: float,
        seconds: float,
        record: Callable[[Tried | Chosen], object],
    ) -> None:
        """`step` is the original's, and `seconds` is the time that there is in all."""
        self._arena, self._checks, self._asked, self._record = arena, checks, asked, record
        self._step, self._seconds = step, seconds
        self.best = _Standing()
        self._waiting: list[Option] = []
        self._gains: dict[Option, Estimate] = {}  # of each by itself, where that was measured
        self._agreements: dict[Option, Agreement | None] = {}  # as each was added
        self._broken: set[Option] = set()
        self._told: dict[Config, Tried] = {}
        self._starts: dict[Config, float] = {}  # the longest, since a compiler's cache fills
        self._later_start = 0.0  # of the best than the original's, as it was confirmed
        self._original_peak: int | None = None

    def run(self, options: Sequence[Option]) -> str:
        self._options, self._waiting = options, sorted(options, key=lambda each: -each.most)
        for stage in (Stage.WASTE, Stage.SETTINGS, Stage.COMPILERS):
            # A gain shortens the step, so what could not matter before may matter then.
            while own := [each for each in self._worth_trying() if each.stage <= stage]:
                self._stage([each for each in own if not each.spare], stage == Stage.WASTE)
                for spare in (each for each in own if each.spare):
                    slot = [each for each in own if each.slot == spare.slot and each is not spare]
                    if not self._broken.isdisjoint(slot) and {*slot}.isdisjoint(self.best.config):
                        self._stage([spare], False)
                self._waiting = [each for each in self._waiting if each not in own]
        starts = [each for each in self._waiting if each.stage == Stage.START]
        self._waiting = [each for each in self._waiting if each not in starts]
        for each in self._waiting:
            self._skipped(each)
        self._prune([each for each in self.best.config if each.stage != Stage.WASTE][:-1])
        self._confirm()
        for each in starts:
            if not self._skipped(each):
                self._shorter_start(each)
        return f"tried {counted(len(self._told), 'set')} of remedies"

    # Choosing

    def _worth_trying(self) -> list[Option]:
        return [each for each in self._waiting if not self._why_not(each)]

    def _why_not(self, option: Option) -> str | None:
        step = self._step / self.best.speedup.value
        most = min(option.most, self.best.outcome.phases.get(option.phase or "", math.inf))
        if most < WORTH_TRYING * step and not self._asked.only:
            return f"it could save at most {max(0.01, most / step):.0%} of a step"
        late = self._is_late(self._cost([option]))
        return "there was no time left for it (--max-time)" if late else None

    def _skipped(self, option: Option) -> bool:
        if reason := self._why_not(option):
            names = (option.remedy,)
            self._record(
                Tried(remedies=names, label=option.label, verdict="skipped", reason=reason)
            )
        return bool(reason)

    def _stage(self, options: list[Option], together: bool) -> None:
        """Waste is first removed all at once, since one kind hides what another costs."""
        every = _joined((), options[::-1])
        if together and every[1:] and self._advance([_joined(self.best.config, every)]):
            self._prune(list(every))
            options = [each for each in options if each not in every]  # others for their slots
        base = self.best.config
        options = [each for each in options if each not in base]  # it came in as a partner
        rivals = [_joined(base, [each]) for each in options]
        for each in options:
            partners = (one for one in self._options if one.remedy == each.partner)
            unused = [one for one in partners if one not in (*base, *self._broken)]
            rivals += [_joined(base, [one, each]) for one in unused[:1]]
        winners = self._advance(rivals, switches=True)
        # Small gains that are each unclear may be clear together.
        unclear = (
            each
            for each in rivals
            if (told := self._told[each]).verdict == "unclear"
            and told.gain
            and told.gain.value > 1 + MATTERS
        )
        others = [one for each in (*winners[1:], *unclear) for one in each if one not in base]
        slots = {each.slot for each in self.best.config if each not in base}
        others = [each for each in _joined((), others[::-1]) if each.slot not in slots]
        is_new = {*_joined(self.best.config, others)} not in map(set, rivals)
        if others and is_new and not self._is_late(self._cost(others)):
            joined = self._advance([_joined(self.best.config, others)])
            sure = [each for each in others[::-1] if any(each in one for one in winners)]
            for each in sure * (len(others) > 1 and not joined):
                self._advance([_joined(self.best.config, [each])])

    def _advance(self, rivals: Sequence[Config], switches: bool = False) -> list[Config]:
        """Races them against the best. Gives those that are faster, with the new best first."""
        if not rivals:
            return []
        base = self.best
        outcomes = self._race(base.config, rivals, switches)
        ranked = sorted(
            rivals, key=lambda e: -gain.factor.value if (gain := outcomes[e].gain) else 0
        )
        winners: list[Config] = []
        for config in ranked:
            tried = self._judged(base, config, outcomes[config], thorough=not winners)
            added = [each for each in config if each not in base.config]
            if tried.verdict in ("rejected", "failed") and len(added) == 1:
                self._broken.update(added)
            if tried.verdict == "faster" and tried.speedup and tried.gain:
                self._gains |= dict.fromkeys(added * (len(added) == 1), tried.gain)
                if not winners:
                    self._choose(
                        _Standing(config, tried.speedup, tried.agreement, outcomes[config])
                    )
                winners.append(config)
        return winners

    def _prune(self, members: list[Option]) -> None:
        """Drops each that adds nothing to the others. Two may stand in for each other, so the rest
        are tried again after one has gone."""
        while members and self.best.config[1:] and not self._is_late(self._cost(self.best.config)):
            base = self.best
            rivals = {one: tuple(e for e in base.config if e is not one) for one in members}
            outcomes, idle = self._race(base.config, [*rivals.values()]), []
            for member, config in rivals.items():
                if (gain := outcomes[config].gain) and not outcomes[config].failure:
                    self._gains[member] = _inverse(gain.factor)
                    idle += [member] * (gain.factor.value > 1 - MATTERS)
            members = sorted(idle, key=lambda each: self._gains[each].value)
            if members:
                config = rivals[gone := members.pop(0)]
                tried = self._judged(base, config, outcomes[config], thorough=True, tell=False)
                if tried.verdict not in ("rejected", "failed") and tried.speedup:
                    base = _Standing(config, tried.speedup, tried.agreement, outcomes[config])
                    reason, gain_of = "it adds nothing to the others", self._gains[gone]
                    self._record(
                        Tried(
                            remedies=(gone.remedy,),
                            label=gone.label,
                            verdict="same",
                            gain=gain_of,
                            reason=reason,
                        )
                    )
            self._choose(base)

    def _confirm(self) -> None:
        """The best of many trials is flattered by luck, so it is measured again."""
        if not (config := self.best.config):
            return
        plan = Plan("confirming the best in fresh processes", 0.9, 3 * self._cost([]))
        outcomes = self._arena.race((), [config], plan, CONFIRMING_PAIRS, long=True)
        outcome, peak = outcomes[config], outcomes[()].peak_memory
        tried = self._judged(_Standing(), config, outcome, thorough=True, tell=False)
        if tried.verdict == "faster" and (gain := outcome.gain):
            self.best = replace(self.best, agreement=tried.agreement, outcome=outcome)
            self._original_peak, self._later_start = peak, outcome.start - outcomes[()].start
            self._choose(self.best, confirmed=gain.factor, seconds=(gain.before, gain.after))
            return
        reason = tried.reason or "its gain did not repeat in fresh processes"
        for told in (one for one in self._told.values() if one.verdict == "faster"):
            self._record(msgspec.structs.replace(told, verdict="unclear", reason=reason))
        self._choose(_Standing())

    def _shorter_start(self, option: Option) -> None:
        """Its second launch shows what the first has left for it."""
        config, plan = _joined(self.best.config, [option]), Plan(f"trying {option.label}", 0.95)
        self._arena.race(self.best.config, [config], plan)
        outcomes = self._arena.race(self.best.config, [config], plan)
        tried = self._judged(self.best, config, outcomes[config], thorough=False, tell=False)
        saved = outcomes[self.best.config].start - outcomes[config].start
        if tried.verdict not in ("rejected", "failed"):
            exports = " ".join(f"{name}={value}" for name, value in option.env.items())
            reason = f"a later launch starts {format_seconds(saved)} sooner with {exports}"
            steps = {"verdict": "same", "gain": None, "speedup": None, "pays_back_after": None}
            tried = msgspec.structs.replace(
                tried, reason=reason if saved > NOTICED else None, **steps
            )
        self._record(tried)

    # Judging

    def _race(
        self, reference: Config, rivals: Sequence[Config], switches: bool = False
    ) -> dict[Config, Outcome]:
        differing = dict.fromkeys(one for each in rivals for one in {*each} ^ {*reference})
        names = ", ".join(each.label for each in self._options if each in differing)
        left = self._cost(self._worth_trying()) + 2 * self._cost([])
        elapsed = self._arena.tools.scheduler.elapsed
        plan = Plan(f"trying {names}", elapsed / (elapsed + left), left)
        outcomes = self._arena.race(reference, rivals, plan, switches=switches)
        for config, outcome in outcomes.items():
            self._starts[config] = max(outcome.start, self._starts.get(config, 0.0))
        if not reference:
            self._original_peak = outcomes[()].peak_memory
        return outcomes

    def _judged(
        self, base: _Standing, config: Config, outcome: Outcome, thorough: bool, tell: bool = True
    ) -> Tried:
        gain, limit, peak = outcome.gain, self._asked.memory, outcome.peak_memory
        found: dict[str, Any] = {"verdict": "failed", "reason": outcome.failure}
        if not (gain or outcome.failure):
            found = {"verdict": "unclear", "reason": "the script ended before it had taken turns"}
        elif gain and not outcome.failure:
            speedup, wins = product([base.speedup, gain.factor]), gain.is_faster or not tell
            verdict = "slower" if gain.is_slower else "same" if gain.is_none else "unclear"
            found = {"verdict": "faster" if gain.is_faster else verdict}
            agreement = self._checks.agreement(config, wins and thorough)
            harmless = all(each.check == "harmless" for each in config)
            if agreement.verdict == "different":
                found = {"verdict": "rejected", "reason": agreement.reason}
            elif wins and thorough and agreement.verdict not in AGREES and not harmless:
                found = {
                    "verdict": "rejected",
                    "reason": f"it cannot be checked: {agreement.reason}",
                }
            elif wins and limit and peak and peak > limit:
                reason = f"it needs {peak / limit - 1:.0%} more memory than --memory allows"
                found = {"verdict": "rejected", "reason": reason}
            pays = self._pays_back(config, speedup.value)
            found |= {
                "gain": gain.factor,
                "speedup": speedup,
                "agreement": agreement,
                "pays_back_after": pays,
            }
        label = labelled(each for each in config if each not in base.config)
        tried = Tried(
            remedies=tuple(each.remedy for each in config), label=label, peak_memory=peak, **found
        )
        if tell:
            self._told[config] = tried
            self._record(tried)
        return tried

    def _pays_back(self, config: Config, speedup: float) -> int | None:
        if speedup <= 1:
            return None
        compiled = {each for each in config if each.compiles}
        alike = [t for each, t in self._starts.items() if each == config or compiled & {*each}]
        extra = max(alike, default=0.0) - self._starts.get((), 0.0)
        if not compiled:  # starts in different races had different company
            extra = self._later_start if self._later_start > NOTICED else 0.0
        return max(0, math.ceil(extra / (self._step * (1 - 1 / speedup))))

    def _choose(self, best: _Standing, **confirmed: Any) -> None:
        self.best = best
        self._agreements = dict.fromkeys(best.config, best.agreement) | self._agreements
        kept = [
            Kept(
                remedy=each.remedy,
                label=each.label,
                gain=self._gains.get(each),
                agreement=self._agreements[each],
                caveat=each.caveat,
            )
            for each in best.config
        ]
        speedup = confirmed.get("confirmed", best.speedup).value
        self._record(
            Chosen(
                kept=tuple(kept),
                speedup=best.speedup,
                agreement=best.agreement,
                peak_memory=(self._original_peak, best.outcome.peak_memory),
                pays_back_after=self._pays_back(best.config, speedup),
                **confirmed,
            )
        )

    # Time

    def _cost(self, options: Iterable[Option]) -> float:
        """Of a race, roughly."""
        start, own = self._arena.start, [each for each in options if not each.spare]
        slow = any(each.stage == Stage.COMPILERS for each in own)
        return (start + 1.5) * (1 + len(own) / 2) + SECONDS_TO_COMPILE * slow

    def _is_late(self, needed: float) -> bool:
        reserved = max(FOR_CONFIRMING * self._seconds / 2, 2 * self._cost([])) * bool(
            self.best.config
        )
        return self._arena.tools.scheduler.elapsed + needed / 2 + reserved > self._seconds


def _joined(config: Config, options: Iterable[Option]) -> Config:
    """A later option takes the place of an earlier one in its slot."""
    slots = {each.slot: each for each in config}
    for each in options:
        slots.pop(each.slot, None)
        slots[each.slot] = each
    return tuple(slots.values())


def _inverse(factor: Estimate) -> Estimate:
    return Estimate(
        1 / factor.value, factor.high and 1 / factor.high, factor.low and 1 / factor.low
    )
