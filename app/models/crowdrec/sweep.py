"""One sweep of the two-step collapsed Gibbs sampler (Eqs. 5.5-5.8).

The topic draw splits (n[g,k] + alpha)(n[k,b] + eta) into alpha eta and the rest. The rest is 0 outside
the few topics that the group or the backer holds, and is summed exactly. The alpha eta part covers every
topic but is tiny, so it stands behind an upper bound and is summed only when a draw lands there.
"""

from typing import Any, NamedTuple

import numpy as np

from app.models.crowdrec.draws import uniforms
from app.models.crowdrec.tokens import Topics
from app.numerics.arrays import Doubles, Floats, Mask, Offsets, Rows, kernel
from app.numerics.intrinsics import prefetch

AHEAD = 16  # how many tokens ahead a cell of m[k, v] is fetched
FIRST_SLOT, SLOTS_USED, PERSONAL, TOKENS = range(4)  # the columns of `Counts.backers`


class Corpus(NamedTuple):
    """Tokens in the order of the scan. A run is a stretch of one backer's tokens in one group."""

    group_runs: Offsets  # (groups + 1,)
    run_indptr: Offsets  # (runs + 1,)
    run_backers: Rows  # (runs,)
    project_rows: Rows
    pairs: Rows  # the same number for tokens of one backer and project; UNKNOWN for the only one
    gamma: Floats  # gamma[b, v]
    gamma_mass: Floats  # (backers,) gamma[b, .]
    psi: Doubles  # (projects,) Eq. 5.9c with one of the project's tokens left out


class Counts(NamedTuple):
    """The state of each token, and the tables that count them."""

    topics: Topics  # k
    switches: Mask  # d
    personal: Floats  # P(d = 1) at the last draw
    topic_tokens: Offsets  # (topics,) n[k, .]
    topic_followers: Offsets  # (topics,) m[k, .]
    project_topics: Rows  # (projects, topics) m[k, v]
    backers: Rows  # (backers, 4)
    slots: Rows  # (slots, 2) a topic and n[k, b], for the topics that each backer holds
    picks: Rows  # (pairs,) p[b, v]


class Weights(NamedTuple):
    alpha: float
    eta: float
    backer_smoothing: float  # B eta
    beta1: float
    beta2: float
    rho0: float
    rho1: float
    psi_total: float  # the denominator of `Corpus.psi`


@kernel(inline="always")
def _phi2(in_project: int, followers: int, psi: float, beta1: float) -> float:
    """Eq. 5.9d, before its division by 1 + beta1."""
    return (in_project / followers if followers else psi) + beta1 * psi


@kernel(inline="always")
def _ceilings(tokens: int, followers: int, backer_smoothing: float) -> tuple[float, float]:
    """Bounds on a topic's 1 / (n[k,.] + B eta) and on that over m[k,.], whichever token is left out."""
    room = 1 / (max(tokens - 1, 0) + backer_smoothing)
    return room, room / max(followers - 1, 1) if followers else 0.0


@kernel()
def sweep(
    corpus: Corpus, counts: Counts, weights: Weights, first: int, last: int, counter: int, moves: Rows
) -> tuple[float, int]:
    """Redraw k, then d, for the tokens of groups `first` up to `last`.

    With an empty `moves` this is the exact sampler. Otherwise the tables that all groups share stay as
    they are, and each change goes to `moves` as (token, old topic, old switch) for `apply_moves`.
    Returns the sum of log P(v | k, b), each token left out of its own, and the number of moves.
    """
    group_runs, run_indptr, run_backers, project_rows, pairs, gamma, gamma_mass, psis = corpus
    topics, switches, personal, topic_tokens, topic_followers, project_topics, backers, slots, picks = counts
    alpha, eta, backer_smoothing, beta1, beta2, rho0, rho1, psi_total = weights
    count, deferred = len(topic_tokens), len(moves) > 0
    in_group, in_backer = np.zeros(count, np.int32), np.zeros(count, np.int32)
    held, is_held = np.empty(count, np.uint32), np.zeros(count, np.bool_)
    sparse, dense = np.empty(count), np.empty(count)
    likelihood, product, moved = 0.0, 1.0, 0
    group_scale, own_scale = 1 / (1 + beta1), 1 / (1 + beta2)
    widest = steepest = 0.0
    for group in range(first, last):
        if (group - first) % 256 == 0:  # in between, the bounds only rise
            widest = steepest = 0.0
            for any_topic in range(count):
                room, slope = _ceilings(topic_tokens[any_topic], topic_followers[any_topic], backer_smoothing)
                widest, steepest = max(widest, room), max(steepest, slope)
        holding = 0
        for token in range(run_indptr[group_runs[group]], run_indptr[group_runs[group + 1]]):
            topic = np.uint32(topics[token])
            in_group[topic] += 1
            if not is_held[topic]:
                held[holding], is_held[topic] = topic, True
                holding += 1
        for run in range(group_runs[group], group_runs[group + 1]):
            backer = run_backers[run]
            first_slot, picked = backers[backer, FIRST_SLOT], np.int64(backers[backer, PERSONAL])
            others, mass = backers[backer, TOKENS] - 1, gamma_mass[backer]
            for slot in range(first_slot, first_slot + backers[backer, SLOTS_USED]):
                topic = np.uint32(slots[slot, 0])
                in_backer[topic] = slots[slot, 1]
                if not is_held[topic]:
                    held[holding], is_held[topic] = topic, True
                    holding += 1
            for token in range(np.uint64(run_indptr[run]), np.uint64(run_indptr[run + 1])):
                project, old = np.uint32(project_rows[token]), np.uint32(topics[token])
                was_own = switches[token]
                signed: Any = np.int64(token)  # numba makes a float of a signed plus an unsigned integer
                coming = min(signed + AHEAD, len(topics) - 1)
                prefetch(project_topics, project_rows[coming], topics[coming])
                followed, psi = 1 - was_own, psis[project]
                in_group[old] -= 1
                in_backer[old] -= 1
                picked -= was_own
                topic_draw, switch_draw = uniforms(counter + signed)

                total = 0.0
                for at in range(holding):
                    topic = held[at]
                    out = topic == old
                    weight = in_backer[topic] * (in_group[topic] + alpha) + eta * in_group[topic]
                    phi2 = _phi2(
                        project_topics[project, topic] - out * followed,
                        topic_followers[topic] - out * followed,
                        psi,
                        beta1,
                    )
                    total += (
                        weight * (1.0 if was_own else phi2) / (topic_tokens[topic] - out + backer_smoothing)
                    )
                    sparse[at] = total
                # m[., v] is at most psi times its denominator, and an empty topic's ratio is psi.
                bound = count * widest
                bound = bound if was_own else psi * (psi_total * steepest + (1 + beta1) * bound)
                point = topic_draw * (total + alpha * eta * bound)
                if point >= total:
                    rest = 0.0
                    for any_topic in range(count):
                        out = any_topic == old
                        phi2 = _phi2(
                            project_topics[project, any_topic] - out * followed,
                            topic_followers[any_topic] - out * followed,
                            psi,
                            beta1,
                        )
                        rest += (1.0 if was_own else phi2) / (
                            topic_tokens[any_topic] - out + backer_smoothing
                        )
                        dense[any_topic] = total + alpha * eta * rest
                    if point >= dense[count - 1]:  # in the bound's slack: draw again, now with no slack
                        point = uniforms(~(counter + signed))[0] * dense[count - 1]
                at = 0
                if point < total:
                    while sparse[at] <= point:
                        at += 1
                    topic = held[at]
                else:
                    while at < count - 1 and dense[at] <= point:
                        at += 1
                    topic = np.uint32(at)
                    if not is_held[topic]:
                        held[holding], is_held[topic] = topic, True
                        holding += 1

                out, pair = topic == old, pairs[token]
                phi2 = _phi2(
                    project_topics[project, topic] - out * followed,
                    topic_followers[topic] - out * followed,
                    psi,
                    beta1,
                )
                repeats = picks[pair] - was_own if pair >= 0 else 0
                follow = (others - picked + rho0) * phi2 * group_scale
                own = (picked + rho1) * ((repeats + gamma[token]) / (picked + mass) + beta2 * psi) * own_scale
                is_own = switch_draw * (follow + own) < own
                product *= (follow + own) / (others + rho0 + rho1)
                if product < 1e-200:
                    likelihood, product = likelihood + np.log(product), 1.0

                topics[token], switches[token], personal[token] = topic, is_own, own / (follow + own)
                in_group[topic] += 1
                in_backer[topic] += 1
                picked += is_own
                if pair >= 0:
                    picks[pair] = repeats + is_own
                if deferred:
                    moves[moved, 0], moves[moved, 1], moves[moved, 2] = token, old, was_own
                    moved += (topic != old) | (is_own != was_own)
                elif (topic != old) | (is_own != was_own):
                    topic_tokens[old] -= 1
                    topic_tokens[topic] += 1
                    topic_followers[old] -= followed
                    topic_followers[topic] += 1 - is_own
                    project_topics[project, old] -= followed
                    project_topics[project, topic] += 1 - is_own
                    for changed in (old, topic):
                        room, slope = _ceilings(
                            topic_tokens[changed], topic_followers[changed], backer_smoothing
                        )
                        widest, steepest = max(widest, room), max(steepest, slope)

            used = still = 0
            for at in range(holding):
                topic = held[at]
                if in_backer[topic]:
                    slots[first_slot + used, 0], slots[first_slot + used, 1] = topic, in_backer[topic]
                    in_backer[topic] = 0
                    used += 1
                held[still], is_held[topic] = topic, in_group[topic] > 0
                still += in_group[topic] > 0
            backers[backer, SLOTS_USED], backers[backer, PERSONAL], holding = used, picked, still
        for at in range(holding):
            in_group[held[at]], is_held[held[at]] = 0, False
    return likelihood + np.log(product), moved


@kernel()
def apply_moves(project_rows: Rows, counts: Counts, moves: Rows) -> None:
    """Bring the shared tables up to date after a deferred sweep."""
    topics, switches, _, topic_tokens, topic_followers, project_topics, _, _, _ = counts
    for move in range(len(moves)):
        token, old, followed = moves[move, 0], moves[move, 1], 1 - moves[move, 2]
        topic, follows = topics[token], 1 - switches[token]
        topic_tokens[old] -= 1
        topic_tokens[topic] += 1
        topic_followers[old] -= followed
        topic_followers[topic] += follows
        project_topics[project_rows[token], old] -= followed
        project_topics[project_rows[token], topic] += follows
