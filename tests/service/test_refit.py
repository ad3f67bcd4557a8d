"""A large store caches its base model, and later changes are applied to that."""

import os

import pytest
from helpers import get_model_state, make_message, make_messages, open_repository

from spamlr import SpamFilter
from spamlr.service import base_model, history, refit
from spamlr.service.forget import forget_all
from spamlr.service.train import train_messages
from spamlr.sources.types import Mail
from spamlr.store.data_directory import DataDirectory
from spamlr.store.model_files import read_base_model


def read_base_fingerprint():
    return read_base_model(DataDirectory()).metadata.base_fingerprint


@pytest.fixture
def large_filter(monkeypatch):
    """A filter above a lowered MIN_LARGE_STORE_COUNT, with ham from pat@friends.example."""
    monkeypatch.setattr(base_model, "MIN_LARGE_STORE_COUNT", 50)
    monkeypatch.setattr(base_model, "MIN_DISCOUNT_STORE_COUNT", 50)
    monkeypatch.setattr(base_model, "BATCH_SIZE", 43)
    monkeypatch.setattr(refit, "REHEARSAL_MESSAGE_COUNT", 5)
    spam_filter = SpamFilter()
    known_sender_ham = [
        make_message("ham", number, "pat@friends.example") for number in range(-3, 0)
    ]
    spam_filter.train(make_messages("spam", 40), known_sender_ham + make_messages("ham", 40))
    return spam_filter


def test_corrections_set_verdict_and_model_depends_only_on_store(large_filter):
    initial_state, fingerprint = get_model_state(large_filter), read_base_fingerprint()
    for number in range(90, 94):
        large_filter.train(spam=[message := make_message("ham", number)])
        assert large_filter.classify(message).verdict == "spam"
        assert (read_base_fingerprint() == fingerprint) == (number < 92)
        corrected_state = get_model_state(large_filter)
        os.remove(DataDirectory().base_model_path)
        os.remove(DataDirectory().model_path)
        assert get_model_state(SpamFilter()) == corrected_state
    for _ in range(4):
        history.undo_last_run(open_repository())
    assert get_model_state(large_filter) == initial_state


def test_mislabeled_correction_keeps_known_sender_ham(large_filter):
    large_filter.train(spam=[make_message("ham", 90, "pat@friends.example")])
    assert large_filter.classify(make_message("ham", 91, "pat@friends.example")).verdict == "ham"


def test_forget_all_deletes_base_model(large_filter):
    assert os.path.exists(DataDirectory().base_model_path)
    forget_all(open_repository())
    assert not os.path.exists(DataDirectory().base_model_path)


def test_sender_rule_keeps_weights_without_refit(large_filter, monkeypatch):
    initial_state = get_model_state(large_filter)
    monkeypatch.setattr("spamlr.service.model_repository.fit_from_store", None)
    large_filter.set_senders(["a.example"], "spam")
    assert (get_model_state(large_filter), SpamFilter().senders()) == (
        initial_state,
        {"a.example": "spam"},
    )


def test_bulk_labels_after_the_base_model_are_learned_without_refitting_it(large_filter):
    fingerprint = read_base_fingerprint()
    texts = [f"Subject: {n}\n\nquixotic zeppelin marmalade vouchers {n}".encode() for n in range(3)]
    initial_score = large_filter.classify(texts[0]).score
    train_messages(open_repository(), [Mail("", text, "spam") for text in texts[1:]])
    assert read_base_fingerprint() == fingerprint
    assert large_filter.classify(texts[0]).score > initial_score + 1
    assert {token.text: token.spam for token in large_filter.words()}[b"zeppelin"] == 2


def test_forgetting_a_redundant_message_changes_only_the_counts(large_filter):
    # As in a large store, every token of the message that has a weight is in other mail too.
    first, second = (b"Message-ID: <%d@a>\n%s" % (n, make_message("spam", 3)) for n in (11, 12))
    large_filter.train([first, second, *make_messages("spam", 4, 40)], make_messages("ham", 6, 40))
    initial_tokens = set(large_filter.words())
    assert large_filter.forget(first) == 1
    tokens = set(large_filter.words())
    assert {token[:3] for token in tokens} == {token[:3] for token in initial_tokens}
    assert sum(token.spam for token in tokens) < sum(token.spam for token in initial_tokens)
    assert read_base_model(DataDirectory()).metadata.forgotten_count == 1


def test_forgetting_refits_if_the_vocabulary_has_text_of_that_message_alone(large_filter):
    assert b"spam3" in {token.text for token in large_filter.words()}
    large_filter.forget(make_message("spam", 3))
    assert b"spam3" not in {token.text for token in large_filter.words()}
    assert read_base_model(DataDirectory()).metadata.forgotten_count == 0


def test_forgetting_a_mislabeled_message_gives_the_model_that_never_had_it(large_filter):
    mislabeled, ham = (b"Message-ID: <%d@a>\n%s" % (n, make_message("ham", 3)) for n in (11, 12))
    large_filter.train(
        [mislabeled, *make_messages("spam", 4, 40)], [ham, *make_messages("ham", 5, 40)]
    )
    large_filter.forget(mislabeled)
    state = get_model_state(large_filter)
    os.remove(DataDirectory().base_model_path)
    os.remove(DataDirectory().model_path)
    assert get_model_state(SpamFilter()) == state
