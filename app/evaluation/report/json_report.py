"""Every figure of an evaluation, for programs."""

import orjson

from app.evaluation.results import Evaluation


def as_json(evaluation: Evaluation) -> bytes:
    return orjson.dumps(evaluation, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
