"""The ids in paths. The examples are in the demo, and the examples of Records store them anywhere else."""

from typing import Annotated, Any

from fastapi import Path
from pydantic import WithJsonSchema

from app.domain.values import MAX_ID_LENGTH, Id

PathId = Annotated[Id, WithJsonSchema({"type": "string", "minLength": 1, "maxLength": MAX_ID_LENGTH})]


def _example(value: str) -> Any:
    return Path(
        description="Percent-encode it, including any `/`.", openapi_examples={value: {"value": value}}
    )


ProjectId = Annotated[PathId, _example("p1")]
PledgeId = Annotated[PathId, _example("x1")]
BackerId = Annotated[PathId, _example("b1")]
ErasedId = Annotated[PathId, _example("b99")]  # not the backer whom the other examples need
DeletedId = Annotated[PathId, _example("old1")]  # likewise
GroupId = Annotated[PathId, _example("g1")]

# The server makes these, so no fixed example could work.
JobId = Annotated[PathId, Path(description="An `id` from `GET /v1/refits`.")]
SnapshotId = Annotated[PathId, Path(description="An `id` from `GET /v1/snapshots`.")]
ExperimentId = Annotated[PathId, Path(description="An `id` from `GET /v1/experiments`.")]
KeyId = Annotated[PathId, Path(description="An `id` from `GET /v1/keys`.")]
