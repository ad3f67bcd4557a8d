"""Outlook's .pst and .olm files. The data files are Apache Tika's test files."""

import gzip
import shutil
import zipfile

import pytest
from helpers import ROOT, run_command, run_json, write_file

from spamlr.mail.containers import mapi
from spamlr.sources import pst
from spamlr.sources.discovery import find_labeled_messages, find_messages


@pytest.fixture
def pst_directory(unpack_corpus):
    return unpack_corpus("pst")


def test_pst_messages_have_headers_bodies_and_addressable_sources(pst_directory):
    items = list(find_messages(str(pst_directory / "testPST.pst")))
    first, *_, internal = (item.parse_content() for item in items)
    assert (len(items), first.address) == (7, "kottmann@gmail.com")
    assert "feature" in first.texts[0][1] and "received" in first.headers
    assert (internal.subject, "@" in internal.headers["to"]) == ("FW: First email", True)
    assert list(find_messages(items[3].source)) == [items[3]]


def test_pst_folders_give_labels_and_every_body_type_is_read(pst_directory):
    path = pst_directory / "testPST_variousBodyTypes.pst"
    items = list(find_labeled_messages(str(path)))
    assert [(item.label, item.folder) for item in items] == [("ham", "Inbox/tmp")] * 4
    assert all("original" in item.parse_content().texts[0][1] for item in items)
    assert run_json("train", path)[0]["new"] == 4
    assert run_json("forget", path / "Inbox")[0]["forgotten"] == 4


@pytest.mark.parametrize(("name", "expected_label"), [("Junk.pst", "spam"), ("a.ost", None)])
def test_top_folder_is_labeled_only_by_the_file_name(pst_directory, name, expected_label):
    shutil.copy(pst_directory / "testPST.pst", name)
    assert {item.label for item in find_labeled_messages(name)} == {expected_label}


def test_trash_is_recognized_by_its_id_in_any_language(pst_directory):
    with open(pst_directory / "testPST.pst", "rb") as stream:
        folders = {folder.names: folder.is_trash for folder in pst.iter_folders(stream)}
    assert folders == {(): False, ("Éléments supprimés",): True}


def test_pst_errors_name_the_remedy(pst_directory, monkeypatch):
    path = str(pst_directory / "testPST.pst")
    compressed = write_file("a.gz", gzip.compress((pst_directory / "testPST.pst").read_bytes()))
    assert "extract it first" in next(find_messages(compressed)).reason
    monkeypatch.setattr(pst, "find_spec", lambda name: None)
    assert "pip install libpff-python" in next(find_messages(path)).reason


def test_running_out_of_memory_is_not_reported_as_corruption(monkeypatch):
    monkeypatch.setattr(mapi, "convert_item_to_mime", lambda *_: bytes(1 << 60))
    (item,) = find_messages(str(ROOT / "tests/cases/msg-codepage.msg"))
    assert item.reason.startswith("not enough memory")


def test_oversized_olm_message_is_refused_with_its_limit():
    assert "than 16 MB" in run_command("classify", ROOT / "tests/cases/wide.olm", status=1).err
    with zipfile.ZipFile("a.olm", "w") as archive:
        archive.writestr("Inbox/message_0.xml", "<OPFMessage>" + "<a/>" * 300_000)
    assert "200,000 XML tags" in next(find_messages("a.olm")).reason
