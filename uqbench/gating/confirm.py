"""Sequential testing: one seed for every metric, and more seeds only for suspect metrics."""

import logging
from collections.abc import Callable, Sequence
from itertools import count, islice, pairwise

from uqbench.gating.evidence import Evidence
from uqbench.gating.judge import Judge
from uqbench.gating.limits import interim_seed_counts
from uqbench.gating.report import Finding

Pairs = frozenset[tuple[str, str]]
"""A set of (benchmark, method) pairs."""
logger = logging.getLogger("uqbench")


def confirm(
    judge: Judge,
    evidence: Evidence,
    seeds: Sequence[int],
    run: Callable[[list[int], Pairs], Evidence],
) -> list[Finding]:
    """Run more seeds until no metric is suspect, given the `evidence` of the first seed.

    If `seeds` runs out, the next unused integers are used as seeds.
    """
    totals = interim_seed_counts(len(judge.baseline.seeds))
    order = [*seeds, *islice(count(max(*seeds, *judge.baseline.seeds) + 1), totals[-1])]
    findings = judge.findings(evidence, more_to_come=True)
    for done, total in pairwise(totals):
        # A method that has failed needs no further proof.
        failed = {one.key.method for one in findings if one.fails}
        doubts = [
            one for one in findings if one.status == "suspect" and one.key.method not in failed
        ]
        if not doubts:
            break
        for one in doubts:
            was, now, _ = one.numbers
            doubt = f"{one.key.method} in {one.key.benchmark}, {one.metric}: {was} -> {now}"
            logger.info("in doubt after %d of %d seeds: %s", done, totals[-1], doubt)
        pairs = frozenset((one.key.benchmark, one.key.method) for one in doubts)
        evidence.add(run(order[done:total], pairs))
        findings = judge.findings(evidence, more_to_come=True)
    return findings
