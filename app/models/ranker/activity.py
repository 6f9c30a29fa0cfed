"""What the latest visits chose, at several time scales."""

import numpy as np

from app.data.visits import RECENT_VISITS, Visits
from app.numerics.arrays import DAY, Floats, Rows, kernel

# Half-lives are in visits. A visit is one vote, shared among its projects; a pledge is a whole one.
VISIT_HALF_LIVES, PLEDGE_HALF_LIVES = (2, 8, 32, 128, 512), (32, 512)
RETURNING_HALF_LIFE, DAYTIME_HALF_LIFE = 128, 2_048
SAME_DAY = DAY / 4  # newer visits say what is rising, not what is chosen at this hour

# The rows of `activity`.
VISITS, PLEDGES = 0, len(VISIT_HALF_LIVES)
RETURNING, EARLIER_DAYS, THIS_HOUR = range(
    PLEDGES + len(PLEDGE_HALF_LIVES), PLEDGES + len(PLEDGE_HALF_LIVES) + 3
)
_HALF_LIVES = (
    *VISIT_HALF_LIVES,
    *PLEDGE_HALF_LIVES,
    RETURNING_HALF_LIFE,
    DAYTIME_HALF_LIFE,
    DAYTIME_HALF_LIFE,
)
_RATES = np.exp2(-1 / np.array(_HALF_LIVES))
_ROWS = len(_RATES)
_FADED = 1e-9  # denormal numbers would be slow


@kernel(fastmath=True)
def activity(visits: Visits, index_of: Rows, count: int, now: float) -> Floats:
    """Decayed votes; shape (rows, candidates)."""
    totals, decays, votes = np.zeros((count, _ROWS), np.float32), np.ones(_ROWS), np.empty(_ROWS, np.float32)
    for visit in range(visits.stop - 1, max(visits.stop - RECENT_VISITS, 0) - 1, -1):
        start, stop = visits.indptr[visit], visits.indptr[visit + 1]
        for row in range(_ROWS):
            votes[row] = decays[row] if PLEDGES <= row < RETURNING else decays[row] / (stop - start)
            decays[row] = decays[row] * _RATES[row] if decays[row] > _FADED else 0.0
        days = (now - visits.times[visit]) / DAY
        closeness = 1.0 - 2.0 * abs(days - np.rint(days))  # 1 at the same hour, 0 twelve hours off
        votes[RETURNING] *= visits.history_sizes[visit] > stop - start
        votes[EARLIER_DAYS] *= days > SAME_DAY / DAY
        votes[THIS_HOUR] = votes[EARLIER_DAYS] * closeness**3
        for entry in range(start, stop):
            index, weight = index_of[visits.project_rows[entry]], visits.weights[entry]
            if index >= 0:
                for row in range(_ROWS):
                    totals[index, row] += votes[row] * weight
    return np.ascontiguousarray(totals.T)
