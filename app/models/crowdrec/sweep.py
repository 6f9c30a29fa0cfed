"""One sweep of the two-step collapsed Gibbs sampler (Eqs. 5.5-5.8).

In a chain that mixes, most draws land outside the few topics that a backer holds, so sparse sums gain
nothing. Every topic is weighed instead, as vector code over float32 rows.
"""

from typing import NamedTuple

import numpy as np

from app.models.crowdrec.draws import LANES, draw_topic, uniforms
from app.models.crowdrec.tokens import Topics
from app.numerics.arrays import Floats, Mask, Offsets, Rows, kernel
from app.numerics.intrinsics import prefetch

Index = int | np.uint32  # unsigned, an index needs no check for counting from the end

AHEAD = 4  # how many tokens ahead a project's row is fetched
# The rows of a sweep's scratch table. With OWN = (n[g,k] + alpha) phi1[k,b], which is Eq. 5.6,
# Eq. 5.5 is m[k,v] SLOPE + psi[v] FLOOR. ZERO stays 0, and stands for SLOPE where d is 1.
SUMS, SLOPE, FLOOR, ZERO, OWN, GROUP, BACKER, ROOM, PER_FOLLOWER, STATUS, SCRATCH_ROWS = range(11)


class Corpus(NamedTuple):
    """Tokens in the order of the scan. A run is a stretch of one backer's tokens in one group."""

    group_runs: Offsets  # (groups + 1,)
    run_indptr: Offsets  # (runs + 1,)
    run_backers: Rows  # (runs,) numbers the backers who have several runs; UNKNOWN for the others
    project_rows: Rows
    pairs: Rows  # the same number for tokens of one backer and project; UNKNOWN for the only one
    gamma: Floats  # gamma[b, v]
    psi: Floats  # (projects,) Eq. 5.9c with one of the project's tokens left out


class State(NamedTuple):
    """The state of each token, and the counts that no two threads share."""

    topics: Topics  # k
    switches: Mask  # d
    backer_topics: Floats  # (backers with several runs, width) n[k, b]
    backer_switches: Rows  # (backers with several runs, 2) s[b, d]
    picks: Rows  # (pairs,) p[b, v]


class Totals(NamedTuple):
    """The counts that every draw reads. The width is K, padded to a multiple of LANES."""

    tokens: Rows  # (topics,) n[k, .]
    followers: Rows  # (topics,) m[k, .]
    project_topics: Floats  # (projects, width) m[k, v]


class Smoothing(NamedTuple):
    alpha: np.float32
    eta: np.float32
    all_backers: np.float32  # B eta
    gamma_mass: np.float32
    beta1: np.float32
    beta2: np.float32
    rho0: np.float32
    rho1: np.float32


@kernel(inline="always")
def _divide(table: Floats, topic: Index, tokens: int, followers: int, smoothing: Smoothing) -> None:
    """Cache what depends on a topic's totals. With no followers, its ratio is psi."""
    table[ROOM, topic] = np.float32(1) / (np.float32(tokens) + smoothing.all_backers)
    table[PER_FOLLOWER, topic] = np.float32(1) / np.float32(max(followers, 1))
    table[STATUS, topic] = smoothing.beta1 + np.float32(followers == 0)


@kernel(inline="always")
def _weigh(table: Floats, topic: Index, smoothing: Smoothing) -> None:
    own = (
        (table[GROUP, topic] + smoothing.alpha) * (table[BACKER, topic] + smoothing.eta) * table[ROOM, topic]
    )
    slope, floor = own * table[PER_FOLLOWER, topic], own * table[STATUS, topic]
    table[OWN, topic], table[SLOPE, topic], table[FLOOR, topic] = own, slope, floor


@kernel(inline="always")
def _count(
    table: Floats,
    totals: Totals,
    smoothing: Smoothing,
    project: Index,
    topic: Index,
    step: int,
    follows: bool,
) -> None:
    """Add a token to its topic, or with a step of -1 take it out."""
    tokens, followers = totals.tokens[topic] + step, totals.followers[topic] + step * follows
    totals.tokens[topic], totals.followers[topic] = tokens, followers
    totals.project_topics[project, topic] += np.float32(step * follows)
    table[GROUP, topic] += np.float32(step)
    table[BACKER, topic] += np.float32(step)
    _divide(table, topic, tokens, followers, smoothing)
    _weigh(table, topic, smoothing)


@kernel(fastmath={"contract"}, _nrt=False)
def sweep(
    corpus: Corpus,
    state: State,
    totals: Totals,
    smoothing: Smoothing,
    groups: tuple[int, int],
    counter: int,
    table: Floats,
) -> float:
    """Redraw k, then d, for the tokens of a range of groups. `table` starts as SCRATCH_ROWS of zeros.

    Returns the sum of log P(v | k, b), with each token left out of its own.
    """
    group_runs, run_indptr, run_backers, project_rows, pairs, gamma, psis = corpus
    topics, switches, backer_topics, backer_switches, picks = state
    project_topics, (_, _, _, mass, beta1, beta2, rho0, rho1) = totals.project_topics, smoothing
    count, width, one = len(totals.tokens), table.shape[1], np.float32(1)
    for each in range(count):
        _divide(table, each, totals.tokens[each], totals.followers[each], smoothing)
    likelihood, product, last_token = 0.0, 1.0, len(topics) - 1
    group_scale, own_scale = one / (one + beta1), one / (one + beta2)
    for group in range(groups[0], groups[1]):
        for each in range(width):
            table[GROUP, each] = 0
        for token in range(run_indptr[group_runs[group]], run_indptr[group_runs[group + 1]]):
            table[GROUP, np.uint32(topics[token])] += one
        for run in range(group_runs[group], group_runs[group + 1]):
            backer, start, stop = run_backers[run], run_indptr[run], run_indptr[run + 1]
            if backer >= 0:
                picked = np.int64(backer_switches[backer, 1])
                others = backer_switches[backer, 0] + picked - 1
                for each in range(width):
                    table[BACKER, each] = backer_topics[backer, each]
            else:
                picked, others = np.int64(0), stop - start - 1
                for token in range(start, stop):
                    table[BACKER, np.uint32(topics[token])] += one
                    picked += switches[token]
            for each in range(width):
                _weigh(table, each, smoothing)

            for token in range(start, stop):
                at, coming = np.uint64(token), project_rows[np.uint64(min(token + AHEAD, last_token))]
                for each in range(0, width, LANES):
                    prefetch(project_topics, coming, each)
                project, is_own, pair = np.uint32(project_rows[at]), switches[at], pairs[at]
                psi, repeats = psis[project], picks[pair] - is_own if pair >= 0 else 0
                picked -= is_own
                _count(table, totals, smoothing, project, np.uint32(topics[at]), -1, not is_own)

                topic_draw, switch_draw = uniforms(counter + token)
                topic = draw_topic(project_topics, project, table, ZERO if is_own else SLOPE, psi, topic_draw)
                topic = np.uint32(min(topic, np.uint32(count - 1)))
                phi2 = (
                    project_topics[project, topic] * table[PER_FOLLOWER, topic] + psi * table[STATUS, topic]
                )
                omega = (np.float32(repeats) + gamma[at]) / (np.float32(picked) + mass) + beta2 * psi
                follow = (np.float32(others - picked) + rho0) * group_scale * phi2
                own = (np.float32(picked) + rho1) * own_scale * omega
                is_own = np.float32(switch_draw) * (follow + own) < own

                _count(table, totals, smoothing, project, topic, 1, not is_own)
                topics[at], switches[at] = topic, is_own
                picked += is_own
                if pair >= 0:
                    picks[pair] = repeats + is_own
                product *= (follow + own) / (others + rho0 + rho1)
                if product < 1e-200:
                    likelihood, product = likelihood + np.log(product), 1.0

            if backer >= 0:
                backer_switches[backer, 0], backer_switches[backer, 1] = others + 1 - picked, picked
                for each in range(width):
                    backer_topics[backer, each], table[BACKER, each] = table[BACKER, each], 0
            else:
                for token in range(start, stop):
                    table[BACKER, np.uint32(topics[token])] = 0
    return float(likelihood + np.log(product))
