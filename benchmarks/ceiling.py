"""Plain FastAPI routes that take a list's arguments and return a constant reply of the same fields."""

import sys
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Query

from app.api.schemas.lists import Item, MemberCount, ProjectList
from app.api.schemas.requests import AdHocGroup
from app.domain.options import BackerOptions, GroupOptions

FOR_BACKER = ProjectList(
    items=[Item(project_id=f"p{number}", score=1 / number, source="default") for number in range(1, 11)],
    model="default",
    snapshot="20270102T093000-5f3a1c",
    status_as_of="2027-01-02T09:41:07Z",
    list_id="9d41c07be2a31f",
    next_cursor="c" * 67,
)
FOR_GROUP = FOR_BACKER.model_copy(update={"members": MemberCount(total=10, known=10)})

app = FastAPI()


@app.get("/v1/backers/{backer_id}/recommendations", response_model_exclude_unset=True)
async def for_backer(backer_id: str, query: Annotated[BackerOptions, Query()]) -> ProjectList:
    return FOR_BACKER


@app.post("/v1/groups/recommendations", response_model_exclude_unset=True)
async def for_members(body: AdHocGroup) -> ProjectList:
    return FOR_GROUP


@app.get("/v1/groups/{group_id}/recommendations", response_model_exclude_unset=True)
async def for_group(group_id: str, query: Annotated[GroupOptions, Query()]) -> ProjectList:
    return FOR_GROUP


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), access_log=False, log_level="warning", proxy_headers=False)
