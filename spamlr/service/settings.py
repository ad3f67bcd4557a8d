"""Changing the cutoffs and the sender rules."""

from collections.abc import Iterable

from spamlr.errors import SpamlrError
from spamlr.mail.message import Label
from spamlr.model.sender_rules import normalize_rule_sender
from spamlr.model.verdict import Cutoffs
from spamlr.service.model_repository import ModelRepository
from spamlr.service.store_access import open_for_write
from spamlr.store import model_files


def set_cutoffs(repository: ModelRepository, cutoffs: Cutoffs) -> None:
    """Store `cutoffs` and refit the model."""
    if not 0 < cutoffs.ham <= cutoffs.spam < 1:
        raise SpamlrError(
            f"invalid cutoffs ham={cutoffs.ham}, spam={cutoffs.spam}: expected 0 < ham <= spam < 1"
        )
    with open_for_write(repository.directory) as store, store.open_transaction():
        settings = store.settings.get_metadata().settings
        store.settings.update_settings(
            settings._replace(ham_cutoff=cutoffs.ham, spam_cutoff=cutoffs.spam)
        )
    repository.refit_model()


def set_sender_rules(
    repository: ModelRepository, senders: Iterable[str], label: Label | None
) -> None:
    """Allow (`ham`) or block (`spam`) `senders`, or delete their rules if `label` is None."""
    directory = repository.directory
    with open_for_write(directory) as store:
        with store.open_transaction():
            model = model_files.read_model(directory)
            old_revision = store.settings.get_metadata().revision
            store.settings.set_sender_rules(list(map(normalize_rule_sender, senders)), label)
            updated = store.settings.get_metadata()
        # No weight depends on a rule, so a model that was current needs only new metadata.
        if model and model.metadata.revision == old_revision:
            metadata = model.metadata._replace(
                revision=updated.revision, sender_rules=updated.sender_rules
            )
            with store.open_transaction():
                if store.settings.get_metadata().revision == updated.revision:
                    model_files.write_model(directory, model.with_metadata(metadata))
    repository.refit_model()
