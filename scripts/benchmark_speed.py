"""Wall time, CPU time and peak memory of whole commands, compared with their baselines.

    python scripts/benchmark_speed.py CORPORA [JOB]...

CORPORA is a directory with the unpacked corpora of corpus/MANIFEST.md. The jobs are bulk, fit,
startup, serve, review, store, inputs, web, imap and pathological; all by default. They require
bogofilter, spamc, spamd, Dovecot and an idle machine. Most figures are medians of $RUNS runs (3).
"""

import argparse
import base64
import compileall
import csv
import json
import os
import random
import re
import shutil
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing, contextmanager, suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests/support"))

from dovecot import FOLDERS, Relay, run_dovecot
from helpers import (
    BOGOFILTER,
    ROOT,
    SPAMLR,
    Terminal,
    find_free_port,
    make_mbox,
    require_program,
    wait_until,
)
from pathological_inputs import FIXED_INPUTS, generate_candidates
from web_app import run_web_app
lazy import numpy as np
lazy from sklearn.linear_model import LogisticRegression

from spamlr import MailError, SpamFilter
from spamlr.mail.parser import list_decoded_bodies, normalize_newlines, parse_message
from spamlr.model.metadata import Settings
from spamlr.sources.discovery import find_labeled_messages
from spamlr.store.data_directory import DataDirectory
lazy from spamlr.service.dataset import load_stored_dataset
lazy from spamlr.training.conjugate_gradient import minimize_loss
lazy from spamlr.training.regression import build_problem
lazy from spamlr.training.trainer import Trainer

SYNTHETIC_WORKLOADS = {
    "old": ["spamassassin"],
    "list": ["kernel-lists"],
    "modern": ["modern-ham", "modern-spam"],
}
REAL_CORPORA = "inbox mailbox-a mailbox-b modern-ham modern-spam".split()
MESSAGE_COUNT, LARGE_MESSAGE_COUNT = 12_000, 100_000
TABLE_BYTES = 100_000_000
RUN_COUNT = int(os.environ.get("RUNS", "3"))
HEADER_FIELD = re.compile(rb"(?m)^\S.*\n(?:[ \t].*\n)*")
EMPTY_ATTACHMENT = re.compile(
    rb"(?im)^content-type: (?:image|application)/.*\n(?:.+\n)*\n(?=\n*--)"
)
# A minimal process does the timing, since a child inherits its parent's peak memory.
TIMER_SCRIPT = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn("/bin/sh", ["sh", "-c", sys.argv[1]], os.environ), 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
print(os.waitstatus_to_exitcode(status))
"""


class Timing(NamedTuple):
    """A command's resource usage. `peak_mb` is that of its largest process."""

    wall_seconds: float
    cpu_seconds: float
    peak_mb: float

    def __str__(self):
        return f"{self.wall_seconds:7.3f} s {self.cpu_seconds:7.3f} s CPU {self.peak_mb:5.0f} MB"


def read_corpora(corpora_directory, names):
    return (item for name in names for item in find_labeled_messages(str(corpora_directory / name)))


def generate_messages(corpora_directory, workload, count):
    """Yield the label and bytes of `count` distinct messages.

    Each has one message's headers, another's body, and attachments of random bytes. The workload
    "real" ignores `count` and yields REAL_CORPORA unmodified, so that no body repeats.
    """
    if workload == "real":
        for item in read_corpora(corpora_directory, REAL_CORPORA):
            yield item.label, normalize_newlines(item.data)
        return
    rng, headers, bodies = random.Random(0), {"spam": [], "ham": []}, {"spam": [], "ham": []}
    for item in read_corpora(corpora_directory, SYNTHETIC_WORKLOADS[workload]):
        data = re.sub(rb"^From .*\n", b"", item.data.replace(b"\r", b""))
        fields, entity = split_mime_entity(data)
        fields = [field for field in fields if not field.lower().startswith(b"message-id")]
        headers[item.label].append(b"".join(fields))
        bodies[item.label].append(entity.replace(b"\nFrom ", b"\n>From "))
    labels = [label for label, class_headers in headers.items() for _ in class_headers]
    for index in range(count):
        label = rng.choice(labels)
        header, body = rng.choice(headers[label]), rng.choice(bodies[label])
        body = EMPTY_ATTACHMENT.sub(
            lambda match: match[0] + base64.encodebytes(rng.randbytes(40_000)), body
        )
        message_id = b"<%d.%x@mail.example>" % (index, rng.getrandbits(40))
        yield label, b"%sMessage-ID: %s\n%s\n" % (header, message_id, body)


def split_mime_entity(message):
    """Return the header fields other than Content-*, and the Content-* fields with the body."""
    header, _, body = message.partition(b"\n\n")
    fields = HEADER_FIELD.findall(header + b"\n")
    content_fields = [field for field in fields if field.lower().startswith(b"content-")]
    other_fields = [field for field in fields if field not in content_fields]
    return other_fields, b"".join(content_fields) + b"\n" + body


def add_attachment(message, attachment):
    """Return `message` as multipart/mixed, with the base64 `attachment` as its second part."""
    fields, entity = split_mime_entity(message)
    header = b"".join(fields)
    header += b"MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=outermost\n"
    pdf_header = b"Content-Type: application/pdf; name=a.pdf\nContent-Transfer-Encoding: base64\n\n"
    parts = header, entity, pdf_header + attachment
    return b"\n--outermost\n".join(parts) + b"\n--outermost--\n"


@cache
def create_mailboxes(corpora_directory, workload, count):
    """Return a directory with spam.mbox, ham.mbox, all.mbox and, at MESSAGE_COUNT, .eml files."""
    directory = Path(f"{workload}-{count}")
    for label in "spam", "ham":
        (directory / "files" / label).mkdir(parents=True)
    for index, (label, message) in enumerate(generate_messages(corpora_directory, workload, count)):
        for name in label, "all":
            with open(directory / f"{name}.mbox", "ab") as file:
                file.write(make_mbox([message]))
        if count == MESSAGE_COUNT:
            (directory / "files" / label / f"{index}.eml").write_bytes(message)
    return directory


@cache
def create_store(corpora_directory, count=10_000):
    """Return a data directory that is trained on `count` messages of the workload "old"."""
    directory, home = create_mailboxes(corpora_directory, "old", count), f"store-{count}"
    inputs = f"--spam {directory}/spam.mbox --ham {directory}/ham.mbox"
    print_timing(f"train, {count:,}", time_command(f"{SPAMLR} train --home {home} {inputs}", 1))
    return home


def time_command(command, run_count=RUN_COUNT, setup_command=""):
    """Return the median Timing of the shell `command`. In both, {run} is the run's index."""
    timings = []
    for run in range(run_count):
        subprocess.run(setup_command.replace("{run}", str(run)), shell=True, check=True)
        redirected = f"({command.replace('{run}', str(run))}) >/dev/null 2>errors"
        output = subprocess.check_output([sys.executable, "-S", "-c", TIMER_SCRIPT, redirected])
        *values, exit_status = map(float, output.split())
        if exit_status > (2 if "bogofilter" in command else 0):
            sys.exit(f"{command}: {Path('errors').read_text()}")
        timings.append(Timing(*values))
    return compute_median(timings)


def time_interleaved(run_count, *commands):
    """Time each (command, setup_command) in alternation, since a machine's speed drifts."""
    rounds = [
        [time_command(command, 1, setup_command) for command, setup_command in commands]
        for _ in range(run_count)
    ]
    return [compute_median(timings) for timings in zip(*rounds, strict=True)]


def compute_median(timings):
    return Timing(*map(statistics.median, zip(*timings, strict=True)))


def print_timing(title, timing, baseline=None, baseline_name="bogofilter"):
    line = f"{title:34}{timing}"
    if baseline:
        speedup = baseline.wall_seconds / timing.wall_seconds
        line += f"   {baseline_name} {baseline}   speed-up {speedup:.2f}"
    print(line, flush=True)


def benchmark_bulk(corpora_directory):
    bogofilter = "bogofilter -C -d words"
    for workload in *SYNTHETIC_WORKLOADS, "real":
        directory = create_mailboxes(corpora_directory, workload, MESSAGE_COUNT)
        pipe_spam, pipe_ham, pipe_all = (
            f"find {directory}/files/{label} -type f | {bogofilter} -b"
            for label in ("spam", "ham", "")
        )
        for input_format, inputs, baseline_command in [
            ("folder", f"{directory}/files", f"{pipe_spam} -s; {pipe_ham} -n"),
            (
                "mbox",
                f"--spam {directory}/spam.mbox --ham {directory}/ham.mbox",
                f"{bogofilter} -s <{directory}/spam.mbox; {bogofilter} -n <{directory}/ham.mbox",
            ),
        ]:
            train_timing, baseline = time_interleaved(
                RUN_COUNT,
                (f"{SPAMLR} train --home home {inputs}", "rm -rf home"),
                (baseline_command, "rm -rf words"),
            )
            print_timing(f"train, {workload} mail, {input_format}", train_timing, baseline)
        for input_format, name, baseline_command in [
            ("folder", "files", f"{pipe_all} -T"),
            ("mbox", "all.mbox", f"{bogofilter} -M -T <{directory}/all.mbox"),
        ]:
            command = f"{SPAMLR} classify --home home {directory}/{name}"
            timings = time_interleaved(RUN_COUNT, (command, ""), (baseline_command, ""))
            print_timing(f"classify, {workload} mail, {input_format}", *timings)
        timing = time_command(f"{SPAMLR} evaluate --home home {directory}/files", 1)
        print_timing(f"evaluate, {workload} mail", timing, train_timing, "train")


def benchmark_fit(corpora_directory):
    examples, packed_tokens = load_stored_dataset(
        DataDirectory(create_store(corpora_directory, MESSAGE_COUNT))
    )
    labels = [example.training_label for example in examples]
    trainer = Trainer(packed_tokens, labels, Settings())
    spam, ham = trainer.labels.spam.astype(float), trainer.labels.ham.astype(float)
    loss, _, _ = build_problem(trainer.matrix, spam, ham, trainer.params, 10_000, score_bonus=0)
    features = loss.features.tocsr()

    def time_solver(solve):
        durations = []
        for _ in range(3):
            start = time.perf_counter()
            coef = solve()
            durations.append(time.perf_counter() - start)
        return statistics.median(durations), loss.compute_value(coef, features @ coef)

    def fit_baseline(solver, tolerance):
        model = LogisticRegression(solver=solver, fit_intercept=False, tol=tolerance)
        return model.fit(features, loss.targets, loss.sample_weight).coef_[0]

    seconds, loss_value = time_solver(partial(minimize_loss, loss))
    print(f"{'the fit alone':34}{seconds:7.3f} s to {loss_value:.3f}")
    for solver in "lbfgs", "newton-cg":
        # Report the largest tolerance that reaches the same loss, within 0.1%.
        for tolerance in 10 ** -np.arange(1, 12, 0.5):
            baseline_seconds, baseline_value = time_solver(partial(fit_baseline, solver, tolerance))
            if baseline_value <= 1.001 * loss_value:
                print(
                    f"  {solver:32}{baseline_seconds:7.3f} s to {baseline_value:.3f}",
                    f"  speed-up {baseline_seconds / seconds:.2f}",
                )
                break


def benchmark_startup(corpora_directory):
    os.environ["SPAMLR_HOME"] = create_store(corpora_directory)
    baseline_command = f"{sys.executable} -c 'import click, numpy'"
    samples = {"plain": "spamassassin/03000.eml", "HTML": "modern-spam/00400.eml"}
    commands = {name: f"{SPAMLR} {name}" for name in ("words", "status", "--help")}
    programs = [*(f"{SPAMLR} {name}" for name in ("classify", "filter", "explain")), BOGOFILTER]
    for body_type, path in samples.items():
        for program in programs:
            commands[f"{Path(program).name}, {body_type}"] = (
                f"{program} <{corpora_directory / path}"
            )
    commands["import click, turbohtml"] = f"{sys.executable} -c 'import click, turbohtml'"
    for title, command in commands.items():
        timings = time_interleaved(31, (command, ""), (baseline_command, ""))
        print_timing(title, *timings, "import click, numpy")


@contextmanager
def run_server(command, spamc_options):
    """Start `command`, and yield once spamc can ping it with `spamc_options`."""
    ping_command = ["spamc", *spamc_options, "-K"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: subprocess.run(ping_command, capture_output=True).returncode == 0)
            yield
        finally:
            server.terminate()


def send_request(method, message, headers=""):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect("sock")
        request_header = f"{method} SPAMC/1.5\r\n{headers}Content-length: {len(message)}\r\n\r\n"
        client.sendall(request_header.encode() + message)
        return b"".join(iter(lambda: client.recv(4096), b""))


def benchmark_serve(corpora_directory):
    directory = create_mailboxes(corpora_directory, "old", MESSAGE_COUNT)
    paths = sorted((directory / "files").glob("*/*.eml"), key=lambda path: path.name)

    def measure_spamc_throughput(spamc_options, count):
        Path("paths").write_text("".join(f"{path}\n" for path in paths[:count]))
        loop = f"for f; do spamc {' '.join(spamc_options)} -c <$f; done; true"
        return count / time_command(f"xargs -a paths -P 4 -n 25 sh -c '{loop}' sh", 1).wall_seconds

    def count_trained_messages():
        status = SpamFilter("served").status()
        return status.spam + status.ham

    shutil.copytree(create_store(corpora_directory), "served")
    with run_server([SPAMLR, "serve", "--home", "served", "--socket", "sock"], ["-U", "sock"]):
        for workload in SYNTHETIC_WORKLOADS:
            messages = [data for _, data in generate_messages(corpora_directory, workload, 4000)]
            start = time.perf_counter()
            with ThreadPoolExecutor(4) as executor:
                responses = list(executor.map(partial(send_request, "CHECK"), messages))
            assert all(b"EX_OK" in response for response in responses)
            throughput = len(messages) / (time.perf_counter() - start)
            print(f"{f'serve, {workload} mail':34}{throughput:7.0f} a second")
        throughput = measure_spamc_throughput(["-U", "sock"], 3000)
        for burst_size in 1, 500:
            expected_count, latencies = count_trained_messages(), []
            for _, message in generate_messages(corpora_directory, "list", burst_size):
                start = time.perf_counter()
                response = send_request("TELL", message, "Message-class: ham\r\nSet: local\r\n")
                latencies.append(time.perf_counter() - start)
                expected_count += b"DidSet" in response
            wait_until(lambda expected=expected_count: count_trained_messages() == expected)
            print(
                f"{f'{burst_size} TELL':34}{max(latencies):7.3f} s maximum latency;",
                f"in effect after {time.perf_counter() - start:.1f} s",
            )
    port = str(find_free_port())
    spamd_command = [
        require_program("spamd"),
        *f"-L -x -u nobody -s null -i 127.0.0.1:{port}".split(),
    ]
    spamc_options = ["-d", "127.0.0.1", "-p", port]
    with run_server(spamd_command, spamc_options):
        baseline_throughput = measure_spamc_throughput(spamc_options, 200)
    print(
        f"{'through spamc':34}{throughput:7.0f} a second  ",
        f"spamd -L {baseline_throughput:.0f}   speed-up {throughput / baseline_throughput:.0f}",
    )


def benchmark_review(corpora_directory):
    shutil.copytree(create_store(corpora_directory), "reviewed")
    messages = (message for _, message in generate_messages(corpora_directory, "modern", 300))
    Path("unlabeled").write_bytes(make_mbox(messages))
    latencies = []
    with Terminal("review", "--home", "reviewed", "unlabeled") as terminal:
        terminal.wait_for_output("quit")
        for _ in range(45):
            time.sleep(0.2)  # much shorter than a user's reading time
            terminal.output, start = "", time.perf_counter()
            terminal.send_keys(b"s")
            terminal.wait_for_output("quit")
            latencies.append(time.perf_counter() - start)
        time.sleep(0.2)
        terminal.send_keys(b"q")
    median_latency = statistics.median(latencies)
    print(f"{'review, key to message':34}{median_latency:7.3f} s, maximum {max(latencies):.3f}")


def benchmark_store(corpora_directory):
    directory = create_mailboxes(corpora_directory, "old", LARGE_MESSAGE_COUNT)
    large_home = create_store(corpora_directory, LARGE_MESSAGE_COUNT)
    timing = time_command(f"{SPAMLR} classify --home {large_home} {directory}/all.mbox", 1)
    print_timing(f"classify, {LARGE_MESSAGE_COUNT:,}", timing)
    for message_count in 2000, LARGE_MESSAGE_COUNT:
        home = shutil.copytree(create_store(corpora_directory, message_count), "changed")
        for name, arguments in {
            "train": f"--ham {corpora_directory}/kernel-lists/0000{{run}}.eml",
            "undo": "",
            "allow": "a{run}.example",
            "learned": "| head -1",
            "forget": f"{directory}/spam.mbox:1{{run}}",
            **dict.fromkeys(("history", "stats", "status", "words"), ""),
        }.items():
            timing = time_command(f"{SPAMLR} {name} --home {home} {arguments}", 3)
            print_timing(f"{name}, in {message_count:,}", timing)
        command = f"{SPAMLR} train --home {home} --ham {directory}/spam.mbox:2{{run}}"
        print_timing(f"relabel, in {message_count:,}", time_command(command, 3))
        print_timing(f"sync 10 Junk, in {message_count:,}", time_junk_sync(corpora_directory, home))
        shutil.rmtree(home)


def time_junk_sync(corpora_directory, home):
    """Return the Timing of an `imap sync` that finds ten new messages in Junk."""
    with run_dovecot() as server:
        url = f"imap://me@127.0.0.1:{server.port}"
        command = f"{SPAMLR} imap sync {url} --password-command 'echo secret' --home {home}"
        time_command(command, 1)
        (junk_folder,) = (server.directory / "mail/me").glob(".M*")
        messages = f"{corpora_directory}/modern-spam/001{{run}}?.eml"
        return time_command(command, 3, f"cp {messages} '{junk_folder}/new'")


def benchmark_inputs(corpora_directory):
    directory = create_mailboxes(corpora_directory, "old", 50_000)
    inputs = f"--spam {directory}/spam.mbox --ham {directory}/ham.mbox"
    print_timing("evaluate, 50,000", time_command(f"{SPAMLR} evaluate --home none {inputs}", 1))
    with open("table.csv", "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["sender", "subject", "body", "label"])
        for index, (label, data) in enumerate(generate_messages(corpora_directory, "old", 10**6)):
            message = parse_message(data)
            body = "".join(text for _, text in message.texts)
            writer.writerow([message.sender, f"{message.subject} {index}", body, label])
            if file.tell() > TABLE_BYTES:
                break
    for name in "classify", "train":
        timing = time_command(f"{SPAMLR} {name} --home from-table table.csv", 1)
        print_timing(f"{name}, a table of {TABLE_BYTES // 10**6} MB", timing)


def benchmark_web(corpora_directory):
    """Print each page's longest response time, and the time until its content is complete."""
    os.environ["SPAMLR_HOME"] = create_store(corpora_directory, LARGE_MESSAGE_COUNT)
    paths = "triage check train history settings evaluation learned words words?word=money".split()
    searches = "learned?query=absent", "learned?label=spam&offset=20000"
    source = json.loads(subprocess.getoutput(f"{SPAMLR} learned --json | head -1"))["source"]
    with run_web_app() as url:
        for path in "", *paths, *searches, f"message?source={source}":
            start, latencies, page = time.perf_counter(), [], b"data-pending"
            while b"data-pending" in page:
                request_start = time.perf_counter()
                with urlopen(url + path) as response:
                    page = response.read()
                latencies.append(time.perf_counter() - request_start)
            print(
                f"{f'web /{path:.28}':34}{max(latencies):7.3f} s;",
                f"complete after {time.perf_counter() - start:.2f} s",
            )


def benchmark_imap(corpora_directory):
    attachment, text_size, content_hashes = base64.encodebytes(os.urandom(400_000)), 0, set()
    with run_dovecot() as server:
        relay, maildir = Relay(server.port), server.directory / "mail/me"
        url = f"imap://me@127.0.0.1:{relay.port}"
        sync_command = f"{SPAMLR} imap sync {url} --password-command 'echo secret' --home"
        time_command(f"{sync_command} empty", 1)
        junk_folder = next(maildir.glob(".M*"))
        ham_folders = maildir / f".{FOLDERS['Archive']}", maildir
        messages = generate_messages(corpora_directory, "old", 20_000)
        for index, (label, message) in enumerate(messages):
            text_size += message.index(b"\n\n") + sum(map(len, list_decoded_bodies(message)))
            message = message if index % 5 else add_attachment(message, attachment)
            content_hashes.add(parse_message(message).compute_content_hash())
            folder = junk_folder if label == "spam" else ham_folders[index % 2]
            (folder / f"cur/{index}.host:2,S").write_bytes(message)
        print_timing("imap sync, 20,000 new", time_command(f"{sync_command} synced", 1))
        with closing(sqlite3.connect(*Path("synced/imap").glob("*.sqlite"))) as sync_state:
            synced_ids = {id for (id,) in sync_state.execute("SELECT id FROM states")}
        print(
            f"  {relay.received / 1e6:.0f} MB downloaded, {relay.received / text_size:.2f} times",
            f"the headers and text, with {4000 * len(attachment) / 1e9:.1f} GB of attachments;",
            f"{len(content_hashes - synced_ids)} messages differ from their files",
        )
        relay.sent = b""
        print_timing("imap sync, nothing new", time_command(f"{sync_command} synced"))
        print(f"  {relay.sent.count(b'FETCH')} FETCH commands")


def benchmark_pathological(corpora_directory):
    spam_filter, durations = SpamFilter(create_store(corpora_directory)), []
    for name, message in chain(
        ((name, build_message()) for name, build_message in FIXED_INPUTS.items()),
        generate_candidates(0, 600, 2_000_000),
        generate_candidates(1, 40, 10**8),
    ):
        start = time.perf_counter()
        with suppress(MailError):
            spam_filter.classify(message)
        durations.append((time.perf_counter() - start, name))
    for seconds, name in sorted(durations, reverse=True)[:3]:
        print(f"{f'slowest of {len(durations)} pathological':34}{seconds:7.3f} s   {name}")


JOBS = {
    "bulk": benchmark_bulk,
    "fit": benchmark_fit,
    "startup": benchmark_startup,
    "serve": benchmark_serve,
    "review": benchmark_review,
    "store": benchmark_store,
    "inputs": benchmark_inputs,
    "web": benchmark_web,
    "imap": benchmark_imap,
    "pathological": benchmark_pathological,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpora_directory", metavar="CORPORA", type=Path)
    parser.add_argument("jobs", metavar="JOB", nargs="*", choices=JOBS)
    options = parser.parse_args()
    corpora_directory = options.corpora_directory.resolve()
    compileall.compile_dir(ROOT / "spamlr", quiet=1)  # as pip does, unless the install is editable
    with tempfile.TemporaryDirectory() as work_directory, chdir(work_directory):
        for name, run_job in JOBS.items():
            if name in options.jobs or not options.jobs:
                run_job(corpora_directory)


if __name__ == "__main__":
    main()
