import gc

from app.data.synthetic import PlatformSize, generate_platform
from app.evaluation.baselines.fit_context import FitContext
from app.evaluation.folds import run_fold
from app.evaluation.options import Options
from app.evaluation.plan import make_plan
from app.evaluation.tuning import tune
from app.models.registry import ModelParams
from app.numerics.parallel import Threads, silent
from tests.evaluation.platforms import START


def contexts():
    return sum(type(one) is FitContext for one in gc.get_objects())


def test_no_visit_or_fold_waits_for_the_collector_to_free_its_arrays():
    dataset = generate_platform(PlatformSize(600, 60, 30, 2_400, 10), 0, START)
    plan = make_plan(dataset, ModelParams(), Options(folds=1, max_cases=5))
    gc.collect()
    gc.disable()
    held = contexts()  # by other tests' fixtures
    try:
        results = run_fold(plan, (plan.folds[0], tune(plan, Threads(1), silent).by_fold[0]))
        assert len(results.tasks["backers"].subjects) > 1
        assert contexts() == held
    finally:
        gc.enable()
