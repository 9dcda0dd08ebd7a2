"""The server's paths, what they take and return, and their limits."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

PAGE_PATHS = ("/", "/desk.css", "/desk.js", "/server.js", "/text.js")
OPEN_PATHS = (*PAGE_PATHS, "/healthz", "/openapi.json")  # They show no data, and change nothing.
PATHS = (*OPEN_PATHS, "/metrics", "/v1/feedback", "/v1/predict", "/v1/reload")

MOST_BYTES = 4 * 2**20
MOST_ARTICLES = 64
MOST_CHARACTERS = 100_000  # In an article's body, and in its title.
MOST_WAITING = 256  # Articles, for the generators, and again for the tagger alone.
MOST_ALTERNATIVES = 8
_MOST_TAGS = 5000

FieldName = Annotated[str, Field(max_length=40, examples=["summary", "title", "keyphrases"])]
_Tag = Annotated[str, Field(max_length=200)]
_Tags = Annotated[list[_Tag], Field(max_length=_MOST_TAGS)]
_Limits = dict[FieldName, Annotated[int, Field(ge=1, le=MOST_CHARACTERS)]]
_Width = Annotated[int, Field(ge=1, le=MOST_ALTERNATIVES)]


class ArticleRecord(BaseModel):
    """An article, as in a JSON file. Other usual names of its fields, such as `text`, work too."""

    model_config = ConfigDict(extra="allow")

    id: str | int | None = Field(None, description="By default its place in the list, from 1.")
    article: str | None = Field(None, max_length=MOST_CHARACTERS)
    title: str | None = Field(None, max_length=MOST_CHARACTERS)
    language: str | None = Field(None, max_length=40)
    keyphrases: _Tags | _Tag | None = Field(None, description="For a generator that reads them.")


class TaggerOptions(BaseModel):
    """As the flags of `ringkas extract`."""

    threshold: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] | None = None
    tags: _Tags | None = Field(None, description="In place of the server's list.")
    block: _Tags | None = Field(None, description="Besides the server's list.")
    merge: dict[_Tag, _Tag] | None = Field(None, max_length=_MOST_TAGS)
    no_title: bool = False


class GeneratorOptions(BaseModel):
    """As the flags of `ringkas predict`."""

    alternatives: _Width | None = None
    max_overlap: float | None = Field(None, ge=0, le=1)
    beam_size: _Width | None = None
    temperature: float | None = Field(None, ge=0.001, le=100)
    top_k: int | None = Field(None, ge=1, le=10**6)
    top_p: float | None = Field(None, ge=0.001, le=1)
    seed: int | None = Field(None, ge=0, lt=2**32)
    max_chars: _Limits | None = None
    max_words: _Limits | None = None
    check: bool = False
    grounded: bool = False


class PredictRequest(TaggerOptions, GeneratorOptions):
    """Articles, with the options and defaults of `ringkas extract` and `ringkas predict`."""

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        json_schema_extra={"examples": [{"articles": [{"article": "Rain shut the old bridge."}]}]},
    )

    articles: list[ArticleRecord] = Field(max_length=MOST_ARTICLES)
    fields: list[FieldName] | None = Field(None, min_length=1, max_length=64)
    language: str | None = Field(None, max_length=40, description="Of articles that name none.")
    scores: bool = False
    top: int | None = Field(
        None, ge=1, le=100, description="A tagger's default is 10, and a generator's its best list."
    )

    def decoding(self, field: FieldName) -> dict[str, Any]:
        """Returns one field's changes to `Decoding`."""
        names = {"top", *GeneratorOptions.model_fields} - {"check", "grounded"}
        given = {name: getattr(self, name) for name in sorted(names)}
        own = {name: x.get(field) if isinstance(x, dict) else x for name, x in given.items()}
        return {name: x for name, x in own.items() if x is not None}

    def changed(self, options: type[BaseModel]) -> list[str]:
        """Returns the names of those of `options` that are not at their defaults."""
        fields = options.model_fields.items()
        return [name for name, field in fields if getattr(self, name) != field.default]


class ChosenRecord(ArticleRecord):
    """An article, with the fields that its editor chose."""

    id: str | int | None = Field(None, description="By default one is made from its text.")
    summary: str | None = Field(None, max_length=MOST_CHARACTERS)
    keyphrases: _Tags | _Tag | None = None


class FeedbackRequest(BaseModel):
    """Articles to learn from. Each replaces any saved one with the same id or text."""

    model_config = ConfigDict(extra="forbid", strict=True)

    articles: list[ChosenRecord] = Field(min_length=1, max_length=MOST_ARTICLES)
    language: str | None = Field(None, max_length=40, description="Of articles that name none.")


class FeedbackResponse(BaseModel):
    ids: list[str] = Field(description="Send an article's id again when its text has changed.")


class AlternativeRecord(BaseModel):
    text: str | list[str]
    score: float | None = None
    unsupported: list[str] | None = None
    phrase_scores: list[float] | None = None


class PredictionRecord(BaseModel):
    """As a line of the commands' output. It has the keys that were asked for, and any notes."""

    model_config = ConfigDict(extra="allow")  # For fields of one's own.

    id: str
    language: str
    summary: str | None = None
    title: str | None = None
    keyphrases: list[str] | None = None
    keyphrase_scores: list[float] | None = None
    new_keyphrases: list[str] | None = None
    scores: dict[FieldName, float | None] | None = None
    alternatives: dict[FieldName, list[AlternativeRecord]] | None = None
    unsupported: dict[FieldName, list[str]] | None = None
    notes: list[str] | None = Field(None, description="What could not be read or written.")


class PredictResponse(BaseModel):
    predictions: list[PredictionRecord]


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    fields: list[str] = Field(description="What the models can write.")
    generated: list[str] = Field(description="Those of the fields that a generator writes.")
    languages: dict[str, list[str]] = Field(
        description="By field, those that its model learnt to write. Empty if that is not known."
    )
    scores: bool = Field(description="False if the tagger must be fitted again to give scores.")
    check: bool = Field(description="Whether a generator can check names and numbers.")
    limits: bool = Field(description="Whether a generator writes titles, which take a limit.")
    feedback: bool = Field(description="Whether `/v1/feedback` saves articles.")
    warm: bool = Field(description="False while a run compiles its searches, and answers slowly.")
    reloads: int


class Problem(BaseModel):
    detail: str
