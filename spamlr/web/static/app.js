// Every page works without this script. It adds shortcuts, dropping and live progress.
"use strict";

const POLL_INTERVAL_MS = 400;
let hasInput = false;

addEventListener("input", () => { hasInput = true; });

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target.closest("input, textarea, select")) return;
  document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`)?.click();
});

addEventListener("click", (event) => {
  const question = event.target.closest("[data-confirm]")?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  if (event.target.closest("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  }
});

const fileInput = document.querySelector("input[type=file]");
if (fileInput) {
  const checkSize = () => {
    const byteCount = [...fileInput.files].reduce((sum, file) => sum + file.size, 0);
    const { maxBytes, tooLarge } = document.body.dataset;
    fileInput.setCustomValidity(byteCount > maxBytes ? tooLarge : "");
    // With no choice left to make, the form needs no click.
    if (fileInput.reportValidity() && !fileInput.form.label) fileInput.form.requestSubmit();
  };
  fileInput.addEventListener("change", checkSize);
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    fileInput.files = event.dataTransfer.files;
    checkSize();
  });
}

async function pollActivity() {
  const activity = await (await fetch(document.body.dataset.activity)).json();
  const banners = document.querySelectorAll(".job");
  const isPending = document.querySelector("[data-pending]");
  const isOutdated = activity.running.length < banners.length || activity.has_error
    || (isPending && !activity.is_querying);
  if (isOutdated && !hasInput) return location.reload();
  banners.forEach((banner, index) => {
    const { text, done, total } = activity.running[index] ?? { text: "Finished. Reload to see it." };
    const progress = banner.querySelector("progress");
    banner.querySelector("span").textContent = text;
    progress.hidden = index >= activity.running.length;
    if (total) Object.assign(progress, { max: total, value: done });
    else progress.removeAttribute("value");
  });
  if (activity.is_busy) setTimeout(pollActivity, POLL_INTERVAL_MS);
}

pollActivity();
