import pytest

from spamlr import SpamFilter


@pytest.fixture(params=["starter", "inbox"])
def spam_filter(request):
    spam_filter = SpamFilter()
    if request.param == "inbox":
        spam_filter.train_all(request.getfixturevalue("corpus")("inbox"))
    return spam_filter
