"""Plain FastAPI routes that take a list's arguments and return ten constant items, with no key check."""

import sys
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Query
from pydantic import BaseModel

from app.api.schemas.requests import AdHocGroup
from app.domain.options import BackerOptions


class Item(BaseModel):
    project_id: str
    score: float
    source: str


class Items(BaseModel):
    items: list[Item]


ITEMS = Items(
    items=[Item(project_id=f"p{number}", score=1 / number, source="default") for number in range(1, 11)]
)

app = FastAPI()


@app.get("/v1/backers/{backer_id}/recommendations")
async def for_backer(backer_id: str, query: Annotated[BackerOptions, Query()]) -> Items:
    return ITEMS


@app.post("/v1/groups/recommendations")
async def for_group(body: AdHocGroup) -> Items:
    return ITEMS


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), access_log=False, log_level="warning", proxy_headers=False)
