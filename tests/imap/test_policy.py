"""The IMAP training and move policy, as tables."""

from functools import reduce
from itertools import product
from operator import or_

import pytest

from spamlr.imap.state.types import CopyFlag, MessageState, MessageStatus, Side
from spamlr.imap.sync.policy import Observation, choose_target_role, decide_label
from spamlr.sources.folder_roles import FolderRole

# Each case is a message's successive observations, and the label after each. An observation lists
# its sides and keywords. "placed" is spamlr's marker, and "old" an accepted Inbox copy. A label is
# upper case for an act.
CASES = """
inbox > inbox,old                                 | - ham
filed > junk > filed                              | ham SPAM HAM
junk > inbox                                      | spam HAM
inbox,$not_junk > junk,$not_junk                  | - SPAM
junk,$junk > inbox,$junk > inbox,$junk,old        | spam HAM -
filed > filed,$junk > filed,$not_junk             | ham SPAM HAM
filed,$junk > filed,$junk                         | spam -
junk,$not_junk > junk,$not_junk                   | - -
inbox > inbox,$not_junk                           | - -
inbox > inbox,junk > junk                         | - - SPAM
junk > inbox,junk > inbox,old > filed             | spam - - -
inbox,junk > inbox,old                            | - -
junk,filed > filed                                | spam -
junk,filed > inbox,filed                          | spam HAM
junk > renamed > filed                            | spam - -
junk > renamed > inbox                            | spam - HAM
filed > renamed > junk                            | ham - -
inbox > junk,placed > inbox > junk,placed         | - - HAM SPAM
junk,placed > inbox,placed > junk,placed          | - - SPAM
unsure > junk                                     | - SPAM
unsure > filed                                    | - HAM
"""


def combine_flags(flag_type, names):
    members = (flag_type[name.upper()] for name in names if name.upper() in flag_type.__members__)
    return reduce(or_, members, flag_type(0))


@pytest.mark.parametrize("case", CASES.strip().splitlines(), ids=lambda case: case.split("  ")[0])
def test_label_depends_on_successive_observations(case):
    observations, expected_labels = case.split("|")
    status, labels = MessageStatus(MessageState.NEW, Side(0), None), []
    for names in (text.strip().split(",") for text in observations.split(">")):
        if names == ["renamed"]:
            status, label, evidence = (
                status._replace(sides=status.sides | Side.UNANCHORED),
                "",
                None,
            )
        else:
            sides = combine_flags(Side, names)
            keywords = combine_flags(CopyFlag, [name[1:] for name in names if name[0] == "$"])
            is_placed = "placed" in names
            now = Observation(
                sides, sides if is_placed else Side(0), is_placed, keywords, "old" in names
            )
            status, label, evidence = decide_label(status, now)
        labels.append((label if evidence else label.upper()) if label else "-")
    assert labels == expected_labels.split()


def test_only_untouched_undecided_mail_from_unknown_senders_is_moved():
    cases = product(MessageState, ["spam", "unsure", "ham"], [True, False], [True, False])
    assert {case: role for case in cases if (role := choose_target_role(*case))} == {
        (state, verdict, True, False): role
        for state in (MessageState.NEW, MessageState.SEEN)
        for verdict, role in (("spam", FolderRole.JUNK), ("unsure", FolderRole.UNSURE))
    }
