"""The user's settings, and the summary of its training data that a model carries."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from spamlr.mail.message import Label
from spamlr.model.sender_rules import Rule
from spamlr.model.verdict import Cutoffs, Verdict

MIN_PERSONAL_CLASS_COUNT = 10
"""The count of each class from which the user's mail outweighs the starter."""

MIN_LIVE_CLASS_COUNT = 20
"""The count of each class below which live mail is never classified as spam."""

# Each field's key in model.json.gz and in the `settings` table. These are part of the format.
SETTINGS_KEYS = {
    "vocabulary_limit": "vocabulary",
    "ham_cutoff": "ham_cutoff",
    "spam_cutoff": "spam_cutoff",
}
_METADATA_KEYS = {
    "revision": "revision",
    "tokenizer_version": "tokeniser",
    "spam_count": "spam",
    "ham_count": "ham",
    "oldest_arrival": "oldest",
    "newest_arrival": "newest",
    "last_trained_at": "taught",
    "sender_rules": "senders",
    "base_fingerprint": "basis",
    "forgotten_count": "forgotten",
}


class Settings(NamedTuple):
    """The user's settings, which apply to every interface."""

    vocabulary_limit: int = 10_000
    ham_cutoff: float = Cutoffs().ham
    spam_cutoff: float = Cutoffs().spam

    @property
    def cutoffs(self) -> Cutoffs:
        """Both cutoffs."""
        return Cutoffs(self.ham_cutoff, self.spam_cutoff)


class ModelMetadata(NamedTuple):
    """What classification needs from the store, so that it never opens the database."""

    settings: Settings = Settings()
    revision: int = 0
    """The store's change counter when the model was fitted."""
    tokenizer_version: int = 0
    spam_count: int = 0
    ham_count: int = 0
    oldest_arrival: float | None = None
    newest_arrival: float | None = None
    last_trained_at: float | None = None
    sender_rules: Mapping[str, Label] = {}
    """The verdict for each allowed or blocked address or domain."""
    base_fingerprint: str = ""
    """In a large store's base model, a digest of the labels that it was fitted on."""
    forgotten_count: int = 0
    """In a base model, how many messages were forgotten without a refit."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> ModelMetadata:
        """Deserialize the output of `to_json`. A missing key takes its field's default."""
        settings, metadata = (
            {field: stored[key] for field, key in keys.items() if key in stored}
            for keys in (SETTINGS_KEYS, _METADATA_KEYS)
        )
        return cls(Settings(**settings), **metadata)

    def to_json(self) -> dict[str, Any]:
        """Serialize the settings and the metadata as one flat object."""
        settings = {key: getattr(self.settings, field) for field, key in SETTINGS_KEYS.items()}
        return settings | {key: getattr(self, field) for field, key in _METADATA_KEYS.items()}


class Status(NamedTuple):
    """The public summary of a model. Times are Unix timestamps."""

    spam: int
    ham: int
    vocabulary: int
    vocabulary_limit: int
    cutoffs: Cutoffs
    oldest: float | None
    newest: float | None
    taught: float | None

    @classmethod
    def from_metadata(cls, metadata: ModelMetadata, vocabulary_size: int) -> Status:
        """Return the status of a model with `metadata` and `vocabulary_size` tokens."""
        return cls(
            metadata.spam_count,
            metadata.ham_count,
            vocabulary_size,
            metadata.settings.vocabulary_limit,
            metadata.settings.cutoffs,
            metadata.oldest_arrival,
            metadata.newest_arrival,
            metadata.last_trained_at,
        )

    @property
    def model(self) -> str:
        """`starter`, `personal`, or `mixed` while a class is below MIN_PERSONAL_CLASS_COUNT."""
        if not (self.spam or self.ham):
            return "starter"
        return "mixed" if self.describe_shortfall(MIN_PERSONAL_CLASS_COUNT) else "personal"

    def describe_shortfall(self, minimum: int = MIN_LIVE_CLASS_COUNT) -> str:
        """Return what each class lacks of `minimum`, such as "3 more spam", or ""."""
        counts = ("spam", self.spam), ("ham", self.ham)
        return " and ".join(f"{minimum - n} more {label}" for label, n in counts if n < minimum)

    def classify_score(self, score: float, live: bool = False, rule: Rule | None = None) -> Verdict:
        """Return the verdict for `score`, or the label of `rule` if there is one.

        If `live`, `spam` becomes `unsure` while a class is below MIN_LIVE_CLASS_COUNT.
        """
        verdict = self.cutoffs.classify_score(score)
        if rule:
            return verdict._replace(verdict=rule.label)
        if live and verdict.verdict == "spam" and self.describe_shortfall():
            return verdict._replace(verdict="unsure")
        return verdict
