"""Every result that leaves as JSON has this base class."""

import json
from typing import Any

from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    """A result that is typed inside Calibrant, and a plain document outside."""

    model_config = ConfigDict(frozen=True)

    def document(self) -> dict[str, Any]:
        """Give plain dicts and lists, with None for each NaN and infinity, which JSON lacks."""
        return json.loads(self.model_dump_json(by_alias=True))
