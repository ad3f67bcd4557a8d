"""The app's jobs, done in Chromium as a user does them."""

from axe_playwright_python.sync_playwright import Axe
from helpers import SAMPLES, make_message, require_program, run_command, wait_until
from imap_user import JUNK, get_trained_counts
from playwright.sync_api import expect
from web_app import run_web_app

from spamlr import SpamFilter


def click_button(page, name):
    page.get_by_role("button", name=name).first.click()


def expect_text(page, text):
    expect(page.locator("main")).to_contain_text(text)


def test_training_is_previewed_and_can_be_undone(url, page):
    page.goto(f"{url}train")
    page.fill("[name=path]", str(SAMPLES))
    click_button(page, "Preview")
    expect_text(page, "What would be learned")
    assert SpamFilter().status().model == "starter"
    click_button(page, "Learn 24 messages")
    expect_text(page, "Learned 12 spam and 12 ham")
    page.goto(f"{url}words?word=winner")
    expect_text(page, "The newest messages that taught it")
    page.goto(f"{url}history")
    click_button(page, "Undo")
    expect_text(page, "Undid")


def test_checked_mail_can_be_labeled_found_and_forgotten(trained, url, page):
    page.goto(f"{url}check")
    page.fill("textarea", make_message("spam", 77).decode())
    click_button(page, "Check")
    click_button(page, "Learn as spam")
    wait_until(lambda: get_trained_counts() == (43, 42))
    page.goto(f"{url}learned?query=spam77")
    page.get_by_role("link", name="spam77").click()
    click_button(page, "Forget")
    wait_until(lambda: get_trained_counts() == (42, 42))


def test_triage_answer_trains_and_moves_and_undo_reverses_both(user, url, page):
    run_command("cutoffs", "--ham", "1e-30")
    page.goto(f"{url}settings")
    page.fill("[name=address]", user.url)
    page.get_by_text("More options").first.click()
    page.fill("[name=password_command]", "echo secret")
    user.append_messages("INBOX", make_message("ham", 50, "a@s50.example"))
    click_button(page, "Add and preview")
    expect_text(page, "Would move to Unsure: 1")
    assert list(user.list_messages("INBOX")) == ["ham50"]
    click_button(page, "Filter now")
    expect_text(page, "Moved to Unsure: 1")

    page.goto(f"{url}triage")
    page.keyboard.press("s")
    wait_until(lambda: "ham50" in user.list_messages(JUNK))
    wait_until(lambda: get_trained_counts() == (26, 25))
    click_button(page, "Undo")
    wait_until(lambda: "ham50" in user.list_messages("Unsure"))
    wait_until(lambda: get_trained_counts() == (25, 25))
    user.run_sync("--move")
    assert get_trained_counts() == (25, 25)
    assert "ham50" not in user.list_messages(JUNK)


def test_blocked_sender_is_spam_until_the_rule_is_removed(url, page):
    message = make_message("ham", 1, "a@shop.example")
    page.goto(f"{url}settings")
    page.fill("[name=sender]", "shop.example")
    click_button(page, "Block")
    expect_text(page, "blocked")
    assert run_command("classify", "-", stdin=message).out.startswith("spam")
    click_button(page, "Remove the rule")
    expect_text(page, "No rules")


def test_evaluation_shows_each_cutoff_and_one_can_be_chosen(trained, url, page):
    page.goto(f"{url}evaluation")
    click_button(page, "Evaluate")
    click_button(page, "Use 95%")
    wait_until(lambda: SpamFilter().status().cutoffs.spam == 0.95)
    expect(page.locator("tr.current")).to_contain_text("95%")
    page.fill("[name=ham]:not([type=hidden])", "96")
    click_button(page, "Save")
    expect_text(page, "the one for spam the higher")


def test_service_is_installed_and_removed(user, page, tmp_path, monkeypatch):
    require_program("systemctl")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))  # where no systemd listens
    monkeypatch.delenv("DBUS_SESSION_BUS_ADDRESS", raising=False)
    user.run_add()
    with run_web_app() as url:
        page.goto(f"{url}settings")
        click_button(page, "Start the service")
        expect_text(page, "installed, but did not start")
        assert "watch" in (tmp_path / "systemd/user/spamlr.service").read_text()
        page.goto(f"{url}settings")
        click_button(page, "Stop the service")
        expect_text(page, "Stopped the service")
    assert not list(tmp_path.rglob("*.service"))


def test_pages_fit_a_phone_and_have_no_serious_axe_finding(trained, url, page):
    page.set_viewport_size({"width": 360, "height": 800})
    for path in "", "triage", "check", "train", "train/browse", "words", "evaluation", "settings":
        assert page.goto(url + path).status == 200
        expect(page.locator("[data-pending]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        violations = Axe().run(page).response["violations"]
        assert not [item for item in violations if item["impact"] in ("serious", "critical")], path


def test_hostile_mail_is_only_text(url, page):
    markup = '<script>document.title="owned"</script><img src="/pixel" onerror="alert(1)">'
    data = (
        f"From: a@b.example\nSubject: {markup}\nContent-Type: text/html\n\n{markup}"
        '<a href="http://evil.example/x">bank.example</a><p style="display:none">concealed words'
    )
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(f"{url}check")
    file = {"name": "mail.eml", "mimeType": "message/rfc822", "buffer": data.encode()}
    page.set_input_files("[type=file]", file)
    for text in "<script>", "evil.example", "concealed":
        expect_text(page, text)
    assert page.locator("main :is(script, img, a[href*=evil])").count() == 0
    assert all(address.startswith(url) for address in requested_urls)
