"""What FastAPI can do at best: a route that returns ten constant items, with no key and no middleware."""

import sys

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel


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


@app.get("/constant")
async def constant() -> Items:
    return ITEMS


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), access_log=False, log_level="warning", proxy_headers=False)
