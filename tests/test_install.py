"""The package works outside the checkout, installed from a wheel and from a git URL."""

import os
import subprocess
import sys
from urllib.request import urlopen

import pytest
from helpers import ROOT, SAMPLES, require_program, run_command, write_file
from web_app import run_web_app


@pytest.mark.parametrize("install_source", ["wheel", "git"])
def test_installed_package_runs_outside_checkout(install_source, tmp_path):
    if not os.environ.get("SPAMLR_TEST_EVERYTHING"):
        pytest.skip("downloads the dependencies; set SPAMLR_TEST_EVERYTHING=1")
    subprocess.run([sys.executable, "-m", "venv", "venv"], check=True)
    pip = [tmp_path / "venv/bin/pip", "--quiet"]
    if install_source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", ROOT], check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        require_program("git")
        package = f"git+{ROOT.as_uri()}"
    subprocess.run([*pip, "install", package], check=True)

    executable = tmp_path / "venv/bin/spamlr"
    assert run_command("classify", SAMPLES / "spam/lottery.eml", program=executable).out.startswith(
        "spam"
    )
    assert run_command("train", SAMPLES, program=executable).out.startswith("24 new")
    assert "[plot]" in run_command("words", "--plot", "words.png", program=executable, status=1).err
    assert (
        "[pst]"
        in run_command("classify", write_file("a.pst", "!BDN"), program=executable, status=1).err
    )
    with run_web_app(executable) as url:
        for path in "", "static/app.css":
            with urlopen(url + path) as response:
                assert response.read()
