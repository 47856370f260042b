"""What the parts of an item file have in common."""

from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]
ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)
Names = Annotated[list[str], ONE_OR_MANY]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True)

    @classmethod
    def of(cls, whole: "Settings") -> Self:
        """The part of `whole` that this class describes."""
        return cls.model_validate({name: getattr(whole, name) for name in cls.model_fields})
