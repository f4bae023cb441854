"""Settings of the vision-language model, the vocabulary and the captions."""

from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from labelengine.settings.base import Section


class EndpointSettings(Section):
    # A URL may contain a key, so it is excluded from every dump, hash and repr.
    url: str | None = Field(
        None,
        exclude=True,
        repr=False,
        description="An OpenAI-compatible server, such as http://localhost:8000/v1",
    )
    model: str | None = Field(
        None, description="The model's name on that server; needed if it serves several"
    )
    concurrency: int = Field(8, ge=1, le=256, description="Concurrent requests per worker")
    timeout: float = Field(120, gt=0, description="Seconds to wait for one response")
    retries: int = Field(5, ge=0, le=100, description="Retries before the build stops")
    backoff: float = Field(
        1, ge=0, description="Seconds before the first retry; then doubled, up to 60"
    )

    @field_validator("url")
    @classmethod
    def _validate_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        try:
            parts = urlsplit(url.strip())
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:  # its message would quote the URL
            is_valid = False
        if not is_valid:
            raise ValueError("expected a full URL, such as http://localhost:8000/v1")
        return url.strip()


class VocabularySettings(Section):
    seed: Path | None = Field(None, description="An edited copy of the shipped seed file")


class CaptionSettings(Section):
    count: int | None = Field(
        None,
        ge=0,
        description="Images in UAVCAP; default: one labelled row in 16, at least 2 a source and "
        "at most 15,000 in all",
    )
    on_failure: Literal["template", "retry"] | None = Field(
        None,
        description="After a failed check, compose the caption from the boxes, or retry once "
        "and then take another image; default: `template` with the small models, else `retry`",
    )
