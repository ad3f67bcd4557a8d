"""`learned`, `history` and `undo`, and the confirmation prompts of destructive commands."""

import os
from pathlib import Path

from helpers import (
    get_class_counts,
    get_model_state,
    make_mbox,
    make_message,
    make_messages,
    open_repository,
    run_command,
    run_in_terminal,
    run_json,
    unix_only,
    write_file,
)

from spamlr import Mail, SpamFilter
from spamlr.service import store_access
from spamlr.service.review import ReviewQueue
from spamlr.store.data_directory import DataDirectory
from spamlr.store.record import MessageRecord


def get_store_state():
    labels = [(row["label"], row["subject"]) for row in run_json("learned")]
    return get_model_state(SpamFilter()), SpamFilter().status(), labels


def test_repeated_undo_restores_labels_and_model_exactly():
    higher_ranked_copy = b"Reply-To: x@elsewhere.example\n" + make_message("spam")
    runs = [
        (
            "--spam",
            write_file("a", make_mbox(make_messages("spam", 20))),
            "--ham",
            write_file("b", make_mbox(make_messages("ham", 20))),
        ),
        ("--ham", "b:1"),
        ("--spam", write_file("c", higher_ranked_copy)),
        ("--spam", "b", write_file("d", make_message("ham", 99))),
    ]
    states = [get_store_state()]
    for arguments in runs:
        run_command("train", *arguments)
        states.append(get_store_state())
    run_command("train", *runs[-1])  # changes nothing, so no run is recorded
    for expected_state in reversed(states[:-1]):
        assert get_store_state() != expected_state
        run_command("undo")
        assert get_store_state() == expected_state
    assert "nothing to take back" in run_command("undo").out
    assert [row["action"] for row in run_json("history")] == ["undo"] * 4 + ["train"] * 4
    assert "Learned 21 spam and 0 ham from files (20 relabelled)" in run_command("history").out


def test_undo_does_not_restore_forgotten_messages():
    spam_filter = SpamFilter()
    spam_filter.train(make_messages("spam", 2))
    spam_filter.train(ham=make_messages("spam", 2))
    spam_filter.forget(make_message("spam", 0))
    run_command("undo")
    assert [(row["label"], row["subject"][-5:]) for row in run_json("learned")] == [
        ("spam", "spam1")
    ]


def test_learned_filters_by_text_and_label():
    run_command(
        "train",
        "--spam",
        write_file("a.eml", make_message("spam") + b"Zebra crossing"),
        "--ham",
        "-",
        stdin=make_message("ham"),
    )
    (row,) = run_json("learned", "zebra CROSSING")
    assert (row["source"], row["label"]) == (os.path.abspath("a.eml"), "spam")
    (line,) = run_command("learned", "--only", "ham").out.splitlines()
    assert run_command("forget", line.split("\t")[1]).out == "Forgot 1 message.\n"


def test_bulk_relabel_and_forget_all_prompt_on_terminal():
    run_command("train", "--ham", write_file("good", make_mbox(make_messages("ham", 12))))
    assert "12 learned messages the opposite" in run_in_terminal(
        "train", "--spam", "good", user_input=b"n\n"
    )
    assert "Nothing was changed" in run_in_terminal("forget", "--all", user_input=b"\n")
    assert get_class_counts(SpamFilter()) == (0, 12)
    assert "12 relabelled" in run_in_terminal("train", "--spam", "good", user_input=b"y\n")
    assert "Forgot 12" in run_in_terminal("forget", "--all", user_input=b"y\n")


@unix_only
def test_staging_temporary_files_stay_in_data_directory(home):
    def list_open_unlinked_files():
        links = (os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())
        return {link for link in links if link.endswith(" (deleted)")}

    def generate_records():
        store._execute("PRAGMA temp.cache_size = 1")
        for index in range(20):
            yield MessageRecord(str(index), None, None, None, b"", os.urandom(100_000))

    open_before = list_open_unlinked_files()  # pytest captures output in unlinked files
    with store_access.open_for_write(DataDirectory()) as store:
        store.staging.insert_records(generate_records())
        paths = list_open_unlinked_files() - open_before
        assert paths and all(path.startswith(str(home)) for path in paths), paths


def test_review_is_one_undo_although_other_training_interleaves(trained):
    def answer_message(index):
        queue.record_answer(index, "ham")
        return queue[index].parse_content().compute_content_hash()

    queue = ReviewQueue(open_repository(), [Mail("", m) for m in make_messages("ham", 3, 60)])
    relabeled_id = answer_message(0)
    trained.train_all(trained.find(f"learned:{relabeled_id}", "spam"))
    answer_message(1), answer_message(2)
    trained.train(spam=[make_message("spam", 60)])
    queue.finish_review()
    counts = []
    for _ in range(3):
        run_command("undo")
        counts.append(get_class_counts(trained))
    assert counts == [(44, 42), (43, 42), (42, 42)]
