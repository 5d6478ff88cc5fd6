"""What every JSON document begins with."""

from pydantic import BaseModel, ConfigDict, Field

from nidscli import __version__

SCHEMA_VERSION = 1


class Tool(BaseModel):
    name: str = "nids"
    version: str = __version__


class ModelStamp(BaseModel):
    name: str
    sha256: str
    provider: str = Field(description="What the model really ran on.")


class Envelope(BaseModel):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    schema_version: int = Field(
        default=SCHEMA_VERSION, description="Raised when a field is removed or changes its meaning."
    )
    tool: Tool = Tool()
    model: ModelStamp
