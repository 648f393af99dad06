"""The base of the small, immutable records that a finding stores."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, PlainSerializer

Words = Annotated[frozenset[str], PlainSerializer(sorted, when_used="json")]


class Record(BaseModel):
    """Fields that only another release knows are kept, so that rewriting a finding loses none."""

    model_config = ConfigDict(frozen=True, extra="allow")
