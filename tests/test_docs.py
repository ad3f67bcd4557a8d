"""The example of docs/python.md runs, and every relative link in the docs resolves."""

import re
import shutil

from helpers import ROOT, SAMPLES


def test_python_example_runs(capsys):
    shutil.copytree(SAMPLES, "corpus")
    exec(re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"))[1], {})
    assert re.match(r"(?s)24\n.*lottery ", capsys.readouterr().out)


def test_links_resolve_to_files_and_headings():
    for page in *ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md"):
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                heading = f"# {anchor.replace('-', ' ')}\n"
                assert heading in target.read_text("utf-8").lower().replace("-", " "), (
                    page,
                    anchor,
                )
