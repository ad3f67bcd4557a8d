"""Requests that the app refuses."""

import re
from contextlib import closing
from http.client import HTTPConnection
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlencode, urlsplit

from helpers import run_command, write_file
from playwright.sync_api import expect
from werkzeug.test import encode_multipart

from spamlr.web.app import MAX_PASTED_BYTES


def send_request(url, form=None, is_multipart=True, **headers):
    """Return the response, with its body as `text`. A `form` makes it a POST."""
    parts = urlsplit(url)
    boundary, body = encode_multipart(form or {})
    headers["Content-Type"] = f'multipart/form-data; boundary="{boundary}"'
    if not is_multipart:
        body, headers["Content-Type"] = urlencode(form), "application/x-www-form-urlencoded"
    with closing(HTTPConnection(parts.netloc)) as connection:
        connection.request("POST" if form else "GET", parts.path, form and body, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
    return response


def test_reading_needs_the_token_and_a_loopback_host(url):
    response, parts = send_request(url), urlsplit(url)
    assert (response.status, parts.hostname) == (200, "127.0.0.1")
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert send_request(f"http://{parts.netloc}/").status == 403
    assert send_request(f"{url[:-2]}/").status == 403
    assert send_request(url, Host=f"evil.example:{parts.port}").status == 403
    assert send_request(url, Origin="http://evil.example").status == 403


def test_writing_needs_the_csrf_token_the_same_origin_and_a_bounded_size(url):
    url += "check"
    csrf_token = re.search('name="csrf" value="(.*?)"', send_request(url).text)[1]
    form = {"text": "hello", "csrf": csrf_token}
    assert send_request(url, form).status == 303
    assert send_request(url, form | {"csrf": "wrong"}).status == 403
    assert send_request(url, form, Origin="http://127.0.0.1:1").status == 403
    assert send_request(url, form, **{"Sec-Fetch-Site": "cross-site"}).status == 403
    for is_multipart in True, False:
        response = send_request(url, form | {"text": "x" * (MAX_PASTED_BYTES + 1)}, is_multipart)
        assert (response.status, "Train page" in response.text) == (413, True)


def test_page_of_another_origin_can_neither_read_nor_write_even_with_both_tokens(url, page):
    csrf_token = re.search('name="csrf" value="(.*?)"', send_request(f"{url}check").text)[1]
    fields = {"csrf": csrf_token, "sender": "shop.example", "label": "spam"}
    inputs = "".join(f'<input name="{name}" value="{value}">' for name, value in fields.items())
    write_file(
        "index.html",
        f'<iframe src="{url}"></iframe><form method="post" action="{url}rules">{inputs}<button>',
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as other_site:
        Thread(target=other_site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other_site.server_port}/")
        other_site.shutdown()
    read_script = "url => fetch(url).then(response => response.text(), () => 'blocked')"
    assert page.evaluate(read_script, url) == "blocked"
    assert "Overview" not in page.frames[1].content()
    page.click("button")
    expect(page.locator("main")).to_contain_text("did not come from this app")
    assert run_command("block").out.count("shop.example") == 0
