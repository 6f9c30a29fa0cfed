"""What follows from a declaration, and what the recipes in docs/extending.md rely on."""

from typing import Annotated, Literal

import numpy as np
import pytest
from pydantic import create_model

from app.data.dataset import Projects, project_values
from app.domain.fields import Aliases, Form, aliases_of, form_of
from app.domain.records import OwnId, Project, Record, UpdatedAt
from app.domain.rows import ProjectRow
from app.domain.values import Count, Currency, Id, Money, PledgeState, Time
from app.importer.kinds import Kind


@pytest.mark.parametrize(
    ("annotation", "form"),
    [
        (Id | None, Form.ID),
        (Currency, Form.TEXT),
        (Literal["a", "b"], Form.TEXT),
        (PledgeState, Form.STATE),
        (Annotated[Money | None, Aliases("x")], Form.MONEY),
        (Time, Form.TIME),
        (Count | None, Form.COUNT),
        (float | None, Form.NUMBER),
        (bool | None, Form.FLAG),
        (list[Id], Form.JSON),
    ],
)
def test_a_fields_form_follows_from_its_type(annotation, form):
    assert form_of(create_model("One", field=(annotation, ...)).model_fields["field"]) is form


def test_fields_may_be_declared_in_any_order():
    class Comment(Record):
        updated_at: UpdatedAt = None
        stars: Annotated[Count, Aliases("rating"), Aliases("score points")]
        id: OwnId = None

    kind = Kind("comments", "*", record=Comment)
    assert Comment(stars=3, updated_at=1).row("c") == ("c", 3, 10**6)
    assert (list(kind.fields), kind.required()) == (["id", "stars", "updated_at"], [("id",), ("stars",)])
    assert aliases_of(Comment.model_fields["stars"]) == kind.aliases["stars"] == ["rating", "score", "points"]


def test_a_project_with_no_record_is_unknown_and_never_open():
    *fields, _, updated_at = Project(category="Art", goal="5").row("p")
    values = project_values([ProjectRow._make([*fields, updated_at])], lambda _, texts: [7] * len(texts))
    projects = Projects(np.empty(0, np.int32)).updated(2, [1], values)
    assert (projects.category.tolist(), projects.goal[1]) == ([-1, 7], 5)
    assert projects.is_open(slice(None), 0.0).tolist() == [False, True]
