"""The text extracted from HTML matches the text that Chromium renders visibly."""

import pytest
from chromium import render_visible_texts

from spamlr.features.normalization import normalize_unicode, split_words
from spamlr.features.visible_content import extract_visible_content
from spamlr.mail.parser import parse_message

# One document per line. X marks the text whose visibility is tested.
# FILLER_LINE expands to text that fits in one line, and FILLER_LINES to text that wraps.
# NEGATIVE_Z expands to a relative position with a negative z-index.
VISIBLE_CASES = """
<p style="color:#fff;background-color:#000;background-image:none">X
<p style="font-size:2vw">X
<p style="font-size:.2in">X
<p style="font-size:10%">X
<p style="font:700 14px/0 serif">X
<body bgcolor=black><a href=x>X</a>
<body bgcolor=black><table><td><font color=white>X
<style media=print>p{display:none}</style><p>X
<style>@media print{p{display:none}}</style><p>X
<style>@media (max-width:400px){p{display:none}}</style><p>X
<style>p{display:none}@media screen and (min-width:500px){p{display:block}}</style><p>X
<style>p{display:none}@supports (color:red){p{display:block}}</style><p>X
<style>p{display:block!important}</style><p style=display:none>X
<p style="display:block!important;display:none">X
<style>#a{display:block}p.b{display:none}</style><p id=a class=b>X
<style>p{display:none}p:nth-child(1){display:block}</style><p>X
<style>p,::bogus{display:none}</style><p>X
<style>div>p{display:none}</style><div><center><p>X
<style>h1+p{display:none}</style><h1></h1><hr><p>X
<style>h1~p{display:none}</style><p>X</p><h1></h1>
<style>.absent,.b p{display:none}</style><div class=b></div><p>X
<style>p{display:block}</style><p hidden>X
<style>p:hover{display:none}</style><p>X
<style type=text/x>p{display:none}</style><p>X
<template><style>p{display:none}</style></template><p>X
<p style="display:none x">X
<p style="font-family:'a;display:none;'">X
<p style="/*;display:none;*/">X
<p style="left:-9999px">X
<span style="max-height:0;overflow:hidden">X
<table><td style="height:0;overflow:hidden">X
<div style="height:0;min-height:40px;overflow:hidden">X
<div style="height:0;overflow:hidden"><p style="position:absolute">X
<div style="position:relative;left:-5000px"><p style="position:relative;left:5000px">X
<div style="text-indent:-9999px">a<br>X
<div style="font-size:0"><table><td>X
<div style="font-size:1px"><font size=3>X
<div style="visibility:hidden"><p style="visibility:visible">X
<p style="color:white;text-shadow:0 0 1px black">X
<p style="color:white;background:linear-gradient(red,blue)">X
<p style="color:white;background:rgba(0,0,0,.8) no-repeat">X
<style>:root{--a:black}</style><p style="color:white;color:var(--a)">X
<div bgcolor=black>X
<style>div{padding-left:60%}</style><div><div><div><div><div><div><div>X
<div style="margin-left:-9999px"><p style="position:absolute;left:5px">X
<div style="font-size:2px"><h1><big><big>X
<html style="font-size:200px"><p style="font-size:.1rem">X
<style>p{display:none}i{color:red}.a\\:b{display:block}</style><p class="a:b">X
<style>p{display:none}i{color:red}.a💰{display:block}</style><p class=a💰>X
<style>div{p{display:block}}p{display:none}</style><div><p>X
<style title=a>i{color:red}</style><style title=b>p{display:none}</style><p>X
<style>@namespace url(x);p{display:none}</style><p>X
<p hidden=until-found style="content-visibility:visible">X
<p style="margin-left:-2000px;text-align:right">X
<div align=right><p style="margin-left:-2000px">X
<p style="margin-left:-2000px;float:right">X
<p style="margin-left:-2000px;text-indent:2000px"><b>X
<p style="margin-left:-2000px;border-left:2000px solid white">X
<p style="margin-left:-2000px;margin-inline-start:0">X
<p style="position:absolute;left:-2000px;width:2500px;text-align:right">X
<div style="margin-left:2000px"><p style="margin-left:-2000px">X
<div style="margin-left:-1000px"><div style="margin-left:500px"><p style="margin-left:500px">X
<p style="text-indent:-2000px;padding-left:2000px">X
<p style="text-indent:-2000px;text-align:right">X
<p style="height:0;block-size:30px;overflow:hidden">X
<body style="height:0;overflow:hidden">X
<div style="display:flex"><p style="width:0;flex:1;overflow:hidden">X
<p style="width:0;padding:0 200px 0 0;overflow:hidden">X
<style>p{display:none}.a{color:red}p:not(.b){display:block}</style><p>X
<style>p{display:none}.a{color:red}p[title="x.b"]{display:block}</style><p title=x.b>X
<p style="NEGATIVE_Z">X
<body bgcolor=white><p style="NEGATIVE_Z">X
<div style="background:white"><p style="z-index:-1">X
<div style="background:white"><p style="position:relative;z-index:-0">X
<div style="background:white"><p style="position:relative;z-index:-1.5">X
<div style="background:white"><p style="NEGATIVE_Z;top:50px">X
<div style="background:white"><p style="NEGATIVE_Z;height:0">a<br>a<br>X
<div style="background:white"><p style="position:absolute;z-index:-1">X
<div style="background:white"><div style="NEGATIVE_Z"><p style="position:absolute;top:99px">X
<div style="background:white"><div style="opacity:.9"><p style="NEGATIVE_Z">X
<div style="background:white;width:200px"><p style="NEGATIVE_Z;margin-left:300px">X
<div style="background:white;width:1px"><p style="NEGATIVE_Z">X
<div style="background:white;height:0"><p style="NEGATIVE_Z">X
<div style="background:white;isolation:isolate"><p style="NEGATIVE_Z">X
<div style="background:white;position:relative;z-index:0"><p style="NEGATIVE_Z">X
<div style="background:white;position:sticky"><p style="NEGATIVE_Z">X
<div style="background:white;visibility:hidden"><p style="NEGATIVE_Z;visibility:visible">X
<div style="background:rgba(255,255,255,.1)"><p style="NEGATIVE_Z">X
<div style="background:white;overflow:hidden"><p style="position:absolute;z-index:-1">X
<style>p{NEGATIVE_Z}@media (min-width:500px){p{z-index:0}}</style><table bgcolor=white><td><p>X
<p style="line-height:0">X FILLER_LINE
<p style="line-height:0">X FILLER_LINE<br>a<br>a
<p style="line-height:0;white-space:nowrap">X FILLER_LINES
<p style="line-height:0"><nobr>X FILLER_LINES
<table><td nowrap style="line-height:0">X FILLER_LINES
<p style="line-height:0;width:1px">X
<p style="line-height:0">X <span style="color:white">FILLER_LINES
<p>a <span style="line-height:0">X FILLER_LINES
<div style="line-height:0"><p style="line-height:20px">X FILLER_LINES
<div style="line-height:0"><p style="font:14px serif">X FILLER_LINES
<div style="line-height:0"><table><td>X FILLER_LINES
<div style="line-height:0"><p>X<p>filler<p>filler<p>filler
<div style="line-height:0;overflow:hidden"><span style="line-height:20px">X
<div style="line-height:0;overflow:hidden"><img width=9 height=40 style="display:inline">X
<div style="line-height:0;overflow:hidden"><b style="font-size:90px">a </b>X
<div style="line-height:0;overflow:hidden"><b style="vertical-align:30px">a </b>X
<div style="line-height:0;overflow:hidden"><b style="position:absolute">X
<div style="line-height:0;overflow:hidden"><p style="opacity:0">a</p>X
<div style="line-height:0;overflow:hidden;padding:20px">X
<div style="line-height:0;overflow:hidden"><button>X
<div style="display:flex;height:40px"><div style="line-height:0;overflow:hidden">X
<table><td style="line-height:0;overflow:hidden;height:0">X</td><td>a
<style>p{line-height:0;overflow:hidden}@media (min-width:500px){p{line-height:1}}</style><p>X
"""
HIDDEN_CASES = """
<style>h1+p{display:none}</style><h1></h1> <!-- --><p>X
<style>h1~p{display:none}</style><h1></h1><hr><h1></h1><hr><p>X
<style>.absent,.b p{display:none}</style><div class=b><div class=b></div><center><p>X
<p style="line-height:0;overflow:hidden">X
<p style="line-height:0;overflow:hidden">a <b>X
<p style="font:14px/0 serif;overflow:hidden">X
<div style="line-height:0px"><p style="overflow:hidden">X
<p style="line-height:0">X FILLER_LINES
<p style="line-height:0;width:60px">X FILLER_LINE
<p style="line-height:0">X<br>filler<br>filler<br>filler
<!doctype html><div style="line-height:0"><table><td>X FILLER_LINES
<div style="background:white"><p style="NEGATIVE_Z"><b>X
<table bgcolor=white><td><span style="NEGATIVE_Z">X
<style>p{NEGATIVE_Z}</style><div style="background:#eee;position:relative"><div><p>X
<p style=background:red;position:relative;overflow:clip>a <b style=position:absolute;z-index:-9>X
<p style="color:red;background:red">X
<p style="color:hsl(0,0%,100%)">X
<p style="color:#00000000">X
<p style="color:rgb(100% 100% 100% / 1)">X
<p style="color:rgba(0,0,0,.01)">X
<table bgcolor=NAVY><td><font color=000080>X
<p style="position:absolute;clip:rect(0,0,0,0)">X
<p style="clip-path:inset(50%)">X
<p style="max-height:0;overflow-y:hidden">X
<p style="width:0;overflow:clip">X
<p style="position:absolute;right:9999px">X
<p style="position:fixed;top:-100em">X
<p style="position:absolute;left:9999px">X
<p style="margin:0 0 0 -9999px">X
<p style="text-indent:-9999px">X
<p style="transform:scale(0)">X
<p style="transform:translateX(-9999px)">X
<p style="font:0/0 a">X
<p style="font-size:.1vw">X
<p style="opacity:0%">X
<p style="d\\69splay:none">X
<style>p{display:none!important}</style><p style=display:block>X
<style>#a{display:none}p.b{display:block}</style><p id=a class=b>X
<style>.a\\:b{display:none}</style><p class="a:b">X
<div style="margin-left:-600px"><p style="margin-left:-600px">X
<div style="position:absolute;left:-9999px"><p style="position:absolute;left:5px">X
<div style="margin-top:-2000px"><p style="margin:20px">X
<style>.a{color:red}.b{color:red}.Cd .e{display:none}</style><div class="x Cd"><p class=e>X
<style>@media screen{div p[title]{display:none}}</style><div><p title=a>X
<style>@media (max-width:9px){p{display:block}}p{display:none}</style><p>X
<style><!-- b + p { color: white } --></style><b></b> <p>X
<!doctype html><div style="color:white"><table><td>X
"""


def extract_words(content_type, source):
    text = extract_visible_content([(content_type, source)]).text
    return set(split_words(normalize_unicode(text)))


def extract_chromium_words(pages):
    return [extract_words("text/plain", text) for text in render_visible_texts(pages)]


@pytest.mark.parametrize(
    ("cases", "is_visible"),
    [(VISIBLE_CASES, True), (HIDDEN_CASES, False)],
    ids=["visible", "hidden"],
)
def test_css_visibility_matches_chromium(cases, is_visible):
    cases = cases.replace("NEGATIVE_Z", "position:relative;z-index:-1")
    cases = cases.replace("FILLER_LINES", "filler " * 200).replace("FILLER_LINE", "filler " * 12)
    pages = [line.replace(">X", ">picnic") for line in cases.strip().splitlines()]
    expected_words = dict(zip(pages, extract_chromium_words(pages), strict=True))
    actual_words = {page: extract_words("text/html", page) for page in pages}
    assert [page for page in pages if (b"picnic" in expected_words[page]) != is_visible] == []
    assert [page for page in pages if (b"picnic" in actual_words[page]) != is_visible] == []


@pytest.mark.parametrize(
    "page",
    [
        "<style>p::before{content:'picnic'}</style><p>",
        "<input type=submit value=picnic>",
        "<style>@media (max-width:600px){p{display:block!important}}</style><p hidden>picnic",
        "<style>p{display:none}"
        + "* *{color:red}" * 20_000
        + "</style><p>"
        + "<b>" * 400
        + "picnic",
    ],
    ids=["generated content", "input value", "narrow viewport", "step budget exceeded"],
)
def test_potentially_visible_text_is_extracted(page):
    assert b"picnic" in extract_words("text/html", page)


@pytest.mark.parametrize(
    "corpus_name", ["inbox", "modern-ham", "modern-spam", "mailbox-a", "spamassassin"]
)
def test_corpus_word_recall_and_precision_against_chromium(corpus, corpus_name):
    parts = (part for mail in corpus(corpus_name) for part in parse_message(mail.data).texts)
    pages = [text for content_type, text in parts if content_type == "text/html"]
    pages = pages[:: len(pages) // 100]
    expected_words = extract_chromium_words(pages)
    actual_words = [extract_words("text/html", page) for page in pages]
    common_count = sum(
        len(expected & actual)
        for expected, actual in zip(expected_words, actual_words, strict=True)
    )
    assert common_count >= 0.995 * sum(map(len, expected_words)) > 1000
    assert common_count >= 0.97 * sum(map(len, actual_words))
