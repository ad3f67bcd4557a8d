"""The daily or weekly summary that is appended to the Inbox."""

import html
import re
import time
from datetime import date
lazy from email.message import EmailMessage
lazy from email.policy import SMTP
lazy from email.utils import formatdate

from spamlr.imap.client.errors import ImapCommandError
from spamlr.imap.client.folders import INBOX
from spamlr.imap.state.types import Move
from spamlr.imap.sync.context import SyncContext
from spamlr.mail.digest import DIGEST_HEADER
from spamlr.mail.sanitize import sanitize_text
from spamlr.model.explanation import format_probability
from spamlr.service.statistics import DAY_SECONDS, LiveStatistics, compute_statistics

PERIOD_DAYS = {"daily": 1, "weekly": 7}
MAX_LISTED_COUNT, MAX_FIELD_LENGTH = 10, 90

_ADVICE = "If one is not spam, move it out of Junk, and spamlr learns from that."
_PAGE = (
    '<!doctype html><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<body style="font:16px/1.4 sans-serif;max-width:34em;margin:1em;overflow-wrap:anywhere">'
    "{}</body>"
)


def append_digest(context: SyncContext) -> None:
    """Append this period's digest, if it is requested, has anything to say and is not yet sent."""
    state, mailbox, now = context.state, context.mailbox, time.time()
    settings = state.account.get_settings()
    if not (days := PERIOD_DAYS.get(settings.digest)):
        return
    period = _get_period(now, days)
    if period == _get_period(settings.digest_sent_at, days):
        return
    since = settings.digest_sent_at or now - days * DAY_SECONDS
    counts = compute_statistics(
        context.repository.directory, (now - since) / DAY_SECONDS, context.account_tag
    )
    if not any(counts):
        return
    # The time is stored first, so that a killed run sends none, instead of two.
    state.account.update_settings(digest_sent_at=now)
    state.commit()
    message_id = f"{settings.digest}-{period}@digest.spamlr.invalid"
    junked = sorted(state.moves.list_junked(since), key=lambda move: move.probability or 1)
    try:
        mailbox.select_folder(INBOX)
        if not mailbox.search_uids(f'HEADER Message-ID "{message_id}"'):  # from another machine
            digest = _compose_digest(settings.digest, message_id, counts, junked)
            mailbox.append_message(INBOX, digest)
            context.notify(f"Put the {settings.digest} digest in the Inbox.")
    except ImapCommandError as error:
        state.account.update_settings(digest_sent_at=settings.digest_sent_at)
        context.notify(f"Could not append the digest: {error}")


def _get_period(timestamp: float, days: int) -> int:
    """Return the number of the local day, or of the week from Monday, that contains `timestamp`."""
    return (date.fromtimestamp(timestamp).toordinal() - 1) // days if timestamp else 0


def _compose_digest(
    frequency: str, message_id: str, counts: LiveStatistics, junked: list[Move]
) -> bytes:
    summary, listed = f"{counts.format_summary()}.", junked[:MAX_LISTED_COUNT]
    title = "The junked mail that is most worth a second look" * bool(listed)
    entries = [
        (
            _format_field(move.subject) or "(no subject)",
            _format_field(move.sender),
            f"{format_probability(move.probability or 1)} chance of spam",
        )
        for move in listed
    ]
    paragraphs = summary, title, *map("\n".join, entries), _ADVICE * bool(listed)
    items = "".join(
        "<p><b>{}</b><br>{}<br><small>{}</small></p>".format(*map(html.escape, entry))
        for entry in entries
    )
    message = EmailMessage(SMTP)
    message[DIGEST_HEADER], message["Auto-Submitted"] = frequency, "auto-generated"
    message["From"], message["Date"] = "spamlr <digest@spamlr.invalid>", formatdate(localtime=True)
    message["Subject"] = (
        f"spamlr {frequency} digest: {counts.spam:,} junked, {counts.unsure:,} unsure"
    )
    message["Message-ID"] = f"<{message_id}>"
    message.set_content("\n\n".join(filter(None, paragraphs)))
    body = f"<p>{summary}</p>" + f"<h3>{title}</h3>{items}<p>{_ADVICE}</p>" * bool(listed)
    message.add_alternative(_PAGE.format(body), subtype="html")
    return bytes(message)


def _format_field(text: str) -> str:
    """Return `text` from spam, shortened, and such that no mail client turns it into a link."""
    text = re.sub(r"(?<=\w)\.(?=[^\W\d]{2})", "[.]", sanitize_text(text)[:MAX_FIELD_LENGTH])
    return text.replace("://", "[://]")
