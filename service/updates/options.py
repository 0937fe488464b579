"""The options that may differ from one update to the next."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from spred_reid.common.errors import InvalidInputError
from spred_reid.service.deadline import Deadline
from spred_reid.service.settings import Settings
from spred_reid.trainer.job import BackboneName, Effort, RecipeName


class Options(BaseModel):
    """Each option overrides the setting of the same name for one update."""

    model_config = ConfigDict(extra="forbid")

    recipe: RecipeName | None = None
    backbone: BackboneName | None = None
    effort: Effort | None = None
    iterations: int | None = Field(None, ge=1, le=10**7)
    seed: int | None = Field(None, ge=0, lt=2**32)
    max_pending_crops: int | None = Field(None, ge=8)
    afresh: bool | None = None
    deadline: Deadline | None = None

    @classmethod
    def checked(cls, **values: object) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InvalidInputError(f"Bad {fault['loc'][0]}: {fault['msg']}.") from error

    def over(self, settings: Settings) -> Settings:
        return settings.model_copy(update=self.model_dump(exclude_none=True))
