// Comfort only: every page works without this.
const form = document.querySelector("form[data-live]");
const DOUBLE_CLICK_MS = 1000;
let timer, latest;

async function refresh() {
  const fields = [...new FormData(form)].filter(([, value]) => value);
  const url = `${location.pathname}?${new URLSearchParams(fields)}`;
  latest = url;
  const response = await fetch(url).catch(() => null);
  const text = response?.ok ? await response.text() : "";
  if (url !== latest) return;
  const results = new DOMParser().parseFromString(text, "text/html").getElementById("results");
  if (!results) return form.submit(); // the full page says what is wrong
  document.getElementById("results").replaceWith(results);
  history.replaceState(null, "", url);
}

if (form) {
  form.classList.add("live");
  form.addEventListener("input", ({ target }) => {
    clearTimeout(timer);
    if ("reload" in target.dataset) location.search = new URLSearchParams({ [target.name]: target.value });
    else timer = setTimeout(refresh, target.type === "search" ? 150 : 0);
  });
}

// Going back can bring a page as it was left, with the picker on the project that was switched to.
window.addEventListener("pageshow", () => {
  for (const picker of document.querySelectorAll("select[data-reload]")) {
    picker.selectedIndex = Math.max([...picker.options].findIndex((option) => option.defaultSelected), 0);
  }
  for (const sent of document.querySelectorAll("form[data-sent]")) delete sent.dataset.sent;
});

// The server takes a form twice without harm, but only its first answer says all that happened.
document.addEventListener("submit", (event) => {
  const sent = event.target;
  if (sent.method !== "post" || event.defaultPrevented) return;
  if ("sent" in sent.dataset) return event.preventDefault();
  sent.dataset.sent = "";
  setTimeout(() => delete sent.dataset.sent, DOUBLE_CLICK_MS);
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const rows = [...document.querySelectorAll(".rows .title")];
  const search = form?.elements.q;
  let next;
  if (event.target.matches("input, textarea, select")) {
    if (event.target === search && event.key === "ArrowDown") next = rows[0];
  } else if (event.key === "/") {
    next = search;
  } else if (event.key === "j" || event.key === "k") {
    next = rows[Math.max(rows.indexOf(event.target) + (event.key === "j" ? 1 : -1), 0)];
  }
  if (next) {
    event.preventDefault();
    next.focus();
  }
});
