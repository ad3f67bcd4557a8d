"""SpamFilter, the public facade of docs/python.md. It only delegates to `spamlr.service`."""

import os
from collections.abc import Iterable, Iterator
from typing import SupportsBytes

from spamlr.mail.message import Label
from spamlr.model.linear_model import Explanation, Token
from spamlr.model.metadata import Status
from spamlr.model.sender_rules import Rule
from spamlr.model.verdict import Cutoffs, Verdict
from spamlr.service.classification import Classification, Judged, classify_items, classify_message
from spamlr.service.inputs import Content, read_content, read_labeled_path
from spamlr.service.model_repository import ModelRepository
from spamlr.sources.types import Skipped, SourceItem
from spamlr.store.data_directory import DataDirectory
lazy from spamlr.service.forget import forget_messages
lazy from spamlr.service.settings import set_cutoffs, set_sender_rules
lazy from spamlr.service.train import Taught, train_messages
lazy from spamlr.service.vocabulary import list_tokens_by_weight


class SpamFilter:
    """The filter whose store is in the directory `home`. It reloads when others retrain it."""

    def __init__(self, home: str | os.PathLike[str] | None = None, workers: int = 1) -> None:
        """A large batch uses up to `workers` processes."""
        self._directory = DataDirectory(home)
        self._repository = ModelRepository(self._directory, workers)

    def find(
        self, path: str | os.PathLike[str], label: Label | None = None
    ) -> Iterator[SourceItem]:
        """Yield the messages at `path` with `label` or, if it is None, with inferred labels."""
        return read_labeled_path(self._directory, os.fspath(path), label)

    def classify(self, message: Content, live: bool = False) -> Verdict:
        """Classify `message`. If `live`, it is never `spam` until enough mail is trained."""
        return self._classify_content(message, live).verdict

    def classify_all(self, stream: Iterable[SourceItem]) -> Iterator[Judged | Skipped]:
        """Classify the messages of `stream`, in order."""
        return classify_items(self._repository.get_model(), stream, self._repository.worker_count)

    def explain(self, message: Content) -> Explanation:
        """Return each token's contribution to the score of `message`."""
        return self._classify_content(message).explain_score()

    def rule_for(self, message: Content) -> Rule | None:
        """Return the allow or block rule that decides the verdict of `message`, if any."""
        return self._classify_content(message).rule_match.rule

    def train(self, spam: Iterable[Content] = (), ham: Iterable[Content] = ()) -> Taught:
        """Train on the messages `spam` and `ham`, and refit the model."""
        if any(isinstance(messages, str | os.PathLike | SupportsBytes) for messages in (spam, ham)):
            raise TypeError("train takes lists of messages, as in train(spam=[message])")
        classes: list[tuple[Label, Iterable[Content]]] = [("spam", spam), ("ham", ham)]
        return self.train_all(
            read_content(self._directory, message)._replace(
                source=f"{label}[{index}]", label=label, by_user=True
            )
            for label, messages in classes
            for index, message in enumerate(messages)
        )

    def train_all(self, stream: Iterable[SourceItem]) -> Taught:
        """Train on the labeled messages of `stream`, and refit the model."""
        return train_messages(self._repository, stream)

    def forget(self, *messages: Content) -> int:
        """Remove `messages` from the training data, and return how many were in it."""
        mail = [read_content(self._directory, message) for message in messages]
        return forget_messages(self._repository, mail)

    def words(self) -> list[Token]:
        """Return the vocabulary, from the strongest spam token to the strongest ham token."""
        return list_tokens_by_weight(self._repository.get_model())

    def status(self) -> Status:
        """Return the training counts and the settings of the current model."""
        return self._repository.get_model().status

    def set_cutoffs(self, cutoffs: Cutoffs) -> None:
        """Store `cutoffs` for every interface."""
        set_cutoffs(self._repository, cutoffs)

    def senders(self) -> dict[str, Label]:
        """Return each allowed (`ham`) and blocked (`spam`) address and domain."""
        return dict(self._repository.get_model().metadata.sender_rules)

    def set_senders(self, senders: Iterable[str], label: Label | None) -> None:
        """Allow (`ham`) or block (`spam`) `senders`, or delete their rules if `label` is None."""
        set_sender_rules(self._repository, senders, label)

    def _classify_content(self, content: Content, live: bool = False) -> Classification:
        model = self._repository.get_model()
        return classify_message(model, read_content(self._directory, content).parse_content(), live)
