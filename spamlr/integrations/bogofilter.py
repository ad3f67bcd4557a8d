"""`spamlr-bogofilter`, which emulates bogofilter's flags, output and exit statuses."""

import getopt
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO

from spamlr import __version__
from spamlr.errors import MailError, SpamlrError
from spamlr.integrations.pipe_filter import filter_stream
from spamlr.mail import limits
from spamlr.mail.message import Label
from spamlr.mail.sanitize import sanitize_text
from spamlr.model.verdict import FALLBACK_VERDICT, Cutoffs, Verdict
from spamlr.runtime import configure_runtime
from spamlr.service.classification import classify_live_message
from spamlr.service.model_repository import ModelRepository
from spamlr.sources import discovery, mbox
from spamlr.sources.types import Mail
from spamlr.store.data_directory import DataDirectory
lazy from spamlr.service.forget import forget_messages
lazy from spamlr.service.train import train_messages

USAGE = """\
Usage: spamlr-bogofilter [FLAGS] < message

spamlr behind bogofilter's flags. Exit status: 0 spam, 1 ham, 2 unsure, 3 error.

  -s, -n       learn as spam, as ham     -S, -N       unlearn as spam, as ham
  -p           add X-Bogosity and copy   -e           exit 0 for every verdict
  -T, -TT, -t  print a short verdict     -v           print the X-Bogosity line
  -b           read paths from stdin     -B PATH...   read these paths
  -I FILE      read this file            -O FILE      write to this file
  -M           the input is an mbox      -d DIR       the store's directory
  -o SPAM,HAM  cutoffs for this run      -Q           print the cutoffs
  -V           print the version         -u           accepted, but learns nothing

Flags that only tune bogofilter, such as -H, -U, -C and -m, are accepted and ignored.

Example:
  spamlr-bogofilter -e -p < message.eml
"""
_SHORT_OPTIONS = "snSNpeTtvbBMVQhI:O:d:o:" + "ulqCHUDc:k:L:m:x:y:"  # the second group is ignored
_FLAG_BY_LONG_OPTION = {
    "register-spam": "s",
    "register-ham": "n",
    "unregister-spam": "S",
    "unregister-nonspam": "N",
    "passthrough": "p",
    "ham-true": "e",
    "fixed-terse-format": "T",
    "terse": "t",
    "verbosity": "v",
    "classify-stdin": "b",
    "classify-files": "B",
    "classify-mbox": "M",
    "version": "V",
    "help": "h",
    "input-file=": "I",
    "output-file=": "O",
    "bogofilter-dir=": "d",
    "home=": "d",
    "query": "Q",
    "update-as-scored": "u",
}
_CUTOFF_OPTIONS = "spam-cutoff=", "ham-cutoff="
_IGNORED_LONG_OPTIONS = """use-syslog syslog-tag= unicode= quiet config-file= no-config-file
    no-header-tags report-unsure db-cachesize= min-dev= robs= robx= timestamp-date=""".split()
_TRAINING_FLAGS = "snSN"
_CONFLICTING_FLAGS = [
    *"sn SN sS nN pb pB".split(),
    *(flag + other for flag in _TRAINING_FLAGS for other in "pu"),
]
_VERDICT_EXIT_STATUSES = {"spam": 0, "ham": 1, "unsure": 2}
_ERROR_EXIT_STATUS = 3


def main() -> None:
    """Run the command line. Any error exits with 3, since Python's 1 and 2 mean ham and unsure."""
    configure_runtime()
    exit_status = _ERROR_EXIT_STATUS
    try:
        exit_status = _Invocation(sys.argv[1:]).run_command()
    except getopt.GetoptError as error:
        _print_error(f"{error}; see spamlr-bogofilter -h")
    except (SpamlrError, OSError) as error:
        _print_error(str(error))
    except BaseException as error:
        _print_error(repr(error))
    sys.exit(exit_status)


def _print_error(message: str) -> None:
    print(f"spamlr-bogofilter: {sanitize_text(message)}", file=sys.stderr)


class _Invocation:
    """The parsed `arguments` of one run, and its exit status so far."""

    def __init__(self, arguments: list[str]) -> None:
        long_options = [*_FLAG_BY_LONG_OPTION, *_CUTOFF_OPTIONS, *_IGNORED_LONG_OPTIONS]
        options, self._paths = getopt.gnu_getopt(arguments, _SHORT_OPTIONS, long_options)
        aliases = {f"--{name.rstrip('=')}": flag for name, flag in _FLAG_BY_LONG_OPTION.items()}
        self._flags = ""
        self._option_values: dict[str, str] = {}
        self._cutoff_texts: dict[str, str] = {}
        for option, value in options:
            if option == "-o":
                self._cutoff_texts |= dict(zip(("spam", "ham"), value.split(",", 1), strict=False))
            elif option.endswith("-cutoff"):
                self._cutoff_texts[option.removeprefix("--").removesuffix("-cutoff")] = value
            elif option in aliases or not option.startswith("--"):
                flag = aliases.get(option, option[1])
                self._flags += flag
                self._option_values[flag] = value
        self._repository = ModelRepository(DataDirectory(self._option_values.get("d")))
        self._verdict_status = _VERDICT_EXIT_STATUSES["unsure"]
        self._has_failed = False

    def run_command(self) -> int:
        """Do what the flags request, and return the exit status."""
        if self._has_any_flag("h"):
            print(USAGE, end="")
            return 0
        if self._has_any_flag("V"):
            print(f"bogofilter version {__version__} (spamlr)")
            return 0
        self._validate_arguments()
        if self._has_any_flag("Q"):
            print(f"# bogofilter version {__version__} (spamlr)\n")
            for label, cutoff in self._get_cutoffs()._asdict().items():
                print(f"{label + '_cutoff':11} = {cutoff:f}  # ({cutoff:.2e})")
            return 0

        with ExitStack() as files:
            source = files.enter_context(open(self._option_values.get("I", 0), "rb"))
            sink = files.enter_context(open(self._option_values.get("O", 1), "wb"))
            if self._has_any_flag(_TRAINING_FLAGS):
                messages = [message for _, message in self._iter_messages(source) if message]
                self._update_training_data(messages)
            elif self._has_any_flag("p"):
                self._copy_with_verdicts(source, sink)
            else:
                for path, message in self._iter_messages(source):
                    self._write_verdict(path, message, sink)
        # With -p -e, a message that was not classified has still been delivered intact.
        if self._has_failed and not self._has_all_flags("pe"):
            return _ERROR_EXIT_STATUS
        return 0 if self._has_any_flag("e" + _TRAINING_FLAGS) else self._verdict_status

    def _has_any_flag(self, flags: str) -> bool:
        return any(flag in self._flags for flag in flags)

    def _has_all_flags(self, flags: str) -> bool:
        return all(flag in self._flags for flag in flags)

    def _validate_arguments(self) -> None:
        if self._paths and not self._has_any_flag("B"):
            raise getopt.GetoptError(f"unexpected argument {self._paths[0]}: paths follow -B or -I")
        for pair in _CONFLICTING_FLAGS:
            if self._has_all_flags(pair):
                raise getopt.GetoptError(f"-{' and -'.join(pair)} cannot be combined")

    def _get_cutoffs(self) -> Cutoffs:
        """Return the store's cutoffs, with any that the arguments give in their place."""
        try:
            given = {label: float(text) for label, text in self._cutoff_texts.items() if text}
        except ValueError as error:
            raise getopt.GetoptError(f"a cutoff is not a number ({error})") from None
        ham, spam = self._repository.get_model().status.cutoffs._replace(**given)
        if not (0 <= ham <= 1 and 0 < spam <= 1):
            raise getopt.GetoptError(f"invalid cutoffs ham={ham}, spam={spam}: expected 0 to 1")
        return Cutoffs(min(ham, spam) or spam, spam)  # a ham cutoff of 0 disables `unsure`

    def _copy_with_verdicts(self, source: IO[bytes], sink: IO[bytes]) -> None:
        """Copy `source` to `sink`, with the verdict in the header of each message."""
        streams = mbox.split_mbox_verbatim(source) if self._has_any_flag("M") else [source]
        for stream in streams:
            filter_stream(stream, sink, self._make_bogosity_fields, replaced_name=b"X-Bogosity")

    def _iter_messages(self, source: IO[bytes]) -> Iterator[tuple[str, bytes | None]]:
        """Yield each message's path, or "" if it is from `source`, and None if it is unreadable."""
        splits_mbox = self._has_any_flag("M" + _TRAINING_FLAGS)
        if not self._has_any_flag("bB"):
            head = source.read(limits.MB)
            if splits_mbox and mbox.is_mbox(head):
                for message in mbox.split_mbox(head, source):
                    if message is None:
                        self._report_error(f"a message is {limits.TOO_LARGE_REASON}")
                    yield "", message
            else:
                yield "", head + source.read(limits.MAX_MESSAGE_BYTES)
            return
        input_paths: Iterable[str] = (os.fsdecode(line.rstrip(b"\r\n")) for line in source)
        for path in filter(None, self._paths or input_paths):
            is_directory = os.path.isdir(path)
            for item in discovery.find_messages(path):
                if isinstance(item, Mail):
                    yield item.source if is_directory else path, item.data
                elif item.failed or not is_directory:
                    self._report_error(f"{item.source}: {item.reason}", is_failure=item.failed)
                    yield item.source, None
                if not (is_directory or splits_mbox):  # the client reads one line for each path
                    break

    def _report_error(self, message: str, is_failure: bool = True) -> None:
        _print_error(message)
        self._has_failed |= is_failure

    def _classify_bytes(self, message: bytes | None) -> Verdict:
        """Return the verdict of `message`, `unsure` if it is blank, and set the exit status."""
        verdict = FALLBACK_VERDICT
        if message and not message.isspace():
            model = self._repository.get_model()
            if self._cutoff_texts:
                model.status = model.status._replace(cutoffs=self._get_cutoffs())
            classification = classify_live_message(self._repository.directory, model, message)
            verdict = classification.verdict
            if rule := classification.rule_match.rule:  # some clients read only the probability
                verdict = verdict._replace(probability=float(rule.label == "spam"))
        self._verdict_status = _VERDICT_EXIT_STATUSES[verdict.verdict]
        return verdict

    def _make_bogosity_fields(self, message: bytes) -> list[str]:
        try:
            verdict = self._classify_bytes(message)
            return [self._format_terse_verdict(verdict) or _format_bogosity_field(verdict)]
        except Exception:  # `filter_stream` logs it, and copies the message
            self._has_failed = True
            raise

    def _write_verdict(self, path: str, message: bytes | None, sink: IO[bytes]) -> None:
        """Classify `message`, and write the line that -T, -TT, -t or -v selects, if any."""
        try:
            verdict = self._classify_bytes(message)
        except MailError as error:
            self._report_error(f"{path or 'stdin'}: {error}")
            verdict = self._classify_bytes(None)
        if not self._has_any_flag("Ttv"):
            return
        line = self._format_terse_verdict(verdict) or _format_bogosity_field(verdict)
        display_path = sanitize_text(path) if sink.isatty() else path
        sink.write(os.fsencode(f"{display_path} {line}\n" if path else f"{line}\n"))
        sink.flush()

    def _format_terse_verdict(self, verdict: Verdict) -> str:
        """Return the line that -T, -TT or -t selects, or "" without them."""
        initial, probability = verdict.verdict[0].upper(), verdict.probability
        if self._flags.count("T") > 1:
            return f"{probability:.16f}"
        if self._has_any_flag("T"):
            return f"{initial} {probability:g}"
        return f"{initial} {probability:f}" if self._has_any_flag("t") else ""

    def _update_training_data(self, messages: list[bytes]) -> None:
        """Train on `messages` for -s or -n, which replaces the other label. Else forget them."""
        repository = self._repository
        label: Label
        if not self._has_any_flag("sn"):
            label = "spam" if self._has_any_flag("S") else "ham"
            forget_messages(repository, [Mail("", data) for data in messages], label=label)
            return
        is_new_store = not repository.directory.has_store()
        label = "spam" if self._has_any_flag("s") else "ham"
        mail = (
            Mail(f"{label}[{index}]", data, label, by_user=True)
            for index, data in enumerate(messages)
        )
        for skipped in train_messages(repository, mail).skipped:
            self._report_error(f"{skipped.source}: {skipped.reason}")
        if is_new_store:
            print(repository.directory.format_creation_notice(), file=sys.stderr)


def _format_bogosity_field(verdict: Verdict) -> str:
    return (
        f"X-Bogosity: {verdict.verdict.title()}, tests=bogofilter, "
        f"spamicity={verdict.probability:f}, version={__version__}"
    )
