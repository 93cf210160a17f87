// Comfort only: every page works without this.
const SERVER_GONE = "Pilot's server does not answer, so this page may be out of date. It leaves when idle, and `pilot-memory open` brings it back.";

// Shows, replaces or, with no text, removes a banner that stays in view. Backticks mark code.
function showWarning(id, text) {
  const shown = document.getElementById(id);
  if (shown?.dataset.text === text) return;
  shown?.remove();
  if (!text) return;
  const banner = Object.assign(document.createElement("p"), { id, className: "banner warn sticky", role: "alert" });
  banner.dataset.text = text;
  for (const [place, part] of text.split("`").entries()) {
    banner.append(place % 2 ? Object.assign(document.createElement("code"), { textContent: part }) : part);
  }
  document.getElementById("main").prepend(banner);
}

document.documentElement.classList.add("has-script");

// Typing is use too, or the server would leave while a long text is being written
{
  const EVERY_MS = 5 * 60 * 1000;
  let toldAt = Date.now();
  document.addEventListener("input", () => {
    if (Date.now() - toldAt < EVERY_MS) return;
    toldAt = Date.now();
    fetch(location.href, { headers: { "X-Pilot-Poll": "1" } }).catch(() => {});
  });
}

// Searching as one types
{
  const form = document.querySelector("form[data-live]");
  let timer, latest;

  const refresh = async () => {
    const fields = [...new FormData(form)].filter(([, value]) => value);
    const url = `${location.pathname}?${new URLSearchParams(fields)}`;
    latest = url;
    const response = await fetch(url).catch(() => null);
    const text = response?.ok ? await response.text() : "";
    if (url !== latest) return;
    showWarning("outdated", response ? "" : SERVER_GONE);
    if (!response) return;
    const results = new DOMParser().parseFromString(text, "text/html").getElementById("results");
    if (!results) return form.submit(); // the full page says what is wrong
    document.getElementById("results").replaceWith(results);
    history.replaceState(null, "", url);
  };

  form?.addEventListener("input", ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(refresh, target.type === "search" ? 150 : 0);
  });
}

// Selecting rows. "All that match" is for the server to work out, so it and single rows exclude each other.
{
  const boxes = () => [...document.querySelectorAll(".pick input")];
  let lastClicked;

  const showSelection = () => {
    const ticked = boxes().filter((box) => box.checked).length;
    const matching = document.querySelector("[name=matching]");
    if (matching && ticked) matching.checked = false;
    document.querySelector("[data-select-page]").checked = ticked === boxes().length;
    document.querySelector("[data-selected]").textContent = ticked ? `${ticked} selected` : "";
  };

  document.addEventListener("click", ({ target, shiftKey }) => {
    const all = boxes();
    if (target.matches("[data-select-page]")) {
      for (const box of all) box.checked = target.checked;
    } else if (target.matches("[name=matching]")) {
      for (const box of all) box.checked = false;
    } else if (target.matches(".pick input")) {
      const ends = [all.indexOf(target), all.indexOf(shiftKey && all.includes(lastClicked) ? lastClicked : target)];
      for (const box of all.slice(Math.min(...ends), Math.max(...ends) + 1)) box.checked = target.checked;
      lastClicked = target;
    } else {
      return;
    }
    showSelection();
  });
  window.addEventListener("pageshow", () => boxes().length && setTimeout(showSelection)); // once the ticks are back
}

// Cancelling goes back, where the browser still has the ticks
document.querySelector("[data-back]")?.addEventListener("click", (event) => {
  if (event.target.href !== document.referrer) return;
  event.preventDefault();
  history.back();
});

// The project picker closes as a menu does
{
  const picker = document.querySelector(".picker");
  const close = () => picker?.removeAttribute("open");
  window.addEventListener("pageshow", close);
  document.addEventListener("click", ({ target }) => target.closest(".picker") || close());
  picker?.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    close();
    picker.querySelector("summary").focus();
  });
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const rows = [...document.querySelectorAll(".rows .title")];
  const row = event.target.closest(".rows li");
  const search = document.querySelector("input[type=search]");
  let next;
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) {
    if (event.target === search && event.key === "ArrowDown") next = rows[0];
  } else if (event.key === "/") {
    next = search;
  } else if (event.key === "j" || event.key === "k") {
    next = rows[Math.max(rows.indexOf(row?.querySelector(".title")) + (event.key === "j" ? 1 : -1), 0)];
  } else if (event.key === "x") {
    row?.querySelector(".pick input")?.click();
  } else if (event.key === "a" || (event.key === "Enter" && event.target.matches(".pick input, .bulk input"))) {
    next = document.querySelector(".bulk button");
  }
  if (next) {
    event.preventDefault();
    next.focus();
  }
});
