"""Whether a script with some remedies computes what it did, from the same samples."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Sequence

from ...analysis.agreement import worst
from ...errors import InputError
from ...probe.watch.samples import Batch
from ...session.spec import Agreement
from ..agreement import Looks, judge, unchecked
from .arena import Arena, Config

FEW_STEPS = 24  # more than there are workers, so that each gives a batch
SECONDS = 4.0  # that the original may take over its epochs
REORDERED = "the same samples come as often, in another order or with other random numbers"
AGREES = ("identical", "close")


class Checks:
    def __init__(self, arena: Arena) -> None:
        self._arena = arena
        self._careful: dict[Config, Looks] = {}
        self._samples: dict[Config, Agreement] = {}
        self._batches: list[Batch] | None = None  # the original's

    def agreement(self, config: Config, thorough: bool) -> Agreement:
        """With the original. Only a `thorough` check starts further trials."""
        if thorough and not self._arena.looks[config]:  # it has only been switched on in another
            with contextlib.suppress(InputError):
                self._arena.first_steps([config], "plain")
        loaders = tuple(each for each in config if each.check == "samples")
        found = self._results((), config, thorough and not loaders)
        if not loaders or not (thorough or found.verdict == "different"):
            return found
        if (samples := self._same_samples(loaders, config)).verdict not in AGREES:
            return samples
        if found.verdict in AGREES:
            return found
        reordered = Agreement(verdict="close", reason=REORDERED)
        if all(each.check != "results" for each in config):
            return reordered
        with contextlib.suppress(InputError):  # two show whether it repeats
            self._arena.first_steps([loaders] * (2 - len(self._arena.looks[loaders])), "plain")
        return worst([reordered, self._results(loaders, config, thorough)]) or reordered

    def _results(self, reference: Config, config: Config, thorough: bool) -> Agreement:
        def without_dropout() -> tuple[Looks, Looks] | None:
            wanted = [each for each in (reference, config) if each not in self._careful]
            if wanted and thorough:
                self._arena.tools.scheduler.report("comparing the results without dropout")
                with contextlib.suppress(InputError):
                    found = self._arena.first_steps(wanted, "careful")
                    self._careful |= {one: seen[0] for one, seen in zip(wanted, found, strict=True)}
            both = self._careful.get(reference), self._careful.get(config)
            return (both[0], both[1]) if both[0] and both[1] else None

        looks, formats = self._arena.looks, (each.precision or "" for each in config)
        return judge(looks[reference], looks[config], formats, without_dropout)

    def _same_samples(self, loaders: Config, config: Config) -> Agreement:
        """Both have the harmless remedies, which makes them quicker."""
        if loaders not in self._samples:
            script = self._arena.script
            assert script
            self._arena.tools.scheduler.report("comparing the samples that are loaded")
            epoch, affordable = script.process.seen.epoch, int(SECONDS / script.step)
            wanted = 2 * epoch + FEW_STEPS if epoch else affordable
            whole = script.loader.facts["stream"] or any(each.rare for each in loaders)
            steps = max(FEW_STEPS, min(wanted, 3 * affordable) if whole else 0)
            try:
                quicker = tuple(each for each in config if each.check == "harmless")
                configs = [(*quicker, *loaders), *[quicker] * (self._batches is None)]
                own, *original = self._arena.first_steps(configs, "samples", steps)
                self._batches = original[0][1] if original else self._batches
                self._samples[loaders] = same_samples(self._batches or [], own[1])
            except InputError as error:
                self._samples[loaders] = unchecked(f"its samples could not be seen: {error}")
        return self._samples[loaders]


def same_samples(reference: Sequence[Batch], candidate: Sequence[Batch]) -> Agreement:
    """In each epoch that both have reached. A stream may come in another order."""
    mine, theirs = _epochs(reference), _epochs(candidate)
    shared, reordered, whole = [key for key in mine if key in theirs], False, False
    if not shared:
        return unchecked("no sample was seen of both")
    for key in shared:
        a, b = ([row for batch in each[key] for row in batch.rows or ()] for each in (mine, theirs))
        ended = [each[key][-1].rows is None for each in (mine, theirs)]
        count, where = min(len(a), len(b)), f"in epoch {key[1]}"
        if any(
            end and len(own) < max(len(a), len(b)) for end, own in zip(ended, (a, b), strict=True)
        ):
            return _different(f"the number of samples is not the same {where}")
        whole |= all(ended)
        if a[:count] == b[:count]:
            continue
        reordered = True
        if len(set(b[:count])) < 0.9 * len(set(a[:count])):
            return _different(f"the workers repeat samples {where}")
        if not mine[key][0].stream or (all(ended) and Counter(a) != Counter(b)):
            return _different(f"other samples are loaded {where}")
    if reordered and not whole:
        return unchecked("the samples come in another order, and no whole epoch was seen")
    return Agreement(verdict="close" if reordered else "identical", error=0.0)


def _epochs(batches: Sequence[Batch]) -> dict[tuple[int, int], list[Batch]]:
    def epoch(batch: Batch) -> tuple[int, int]:
        return batch.loader, batch.epoch

    return {key: [*own] for key, own in itertools.groupby(sorted(batches, key=epoch), epoch)}


def _different(reason: str) -> Agreement:
    return Agreement(verdict="different", error=1.0, reason=reason)
