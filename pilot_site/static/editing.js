// Keeps what was typed through a reload, together with the version that it was typed against.
// Both live in the page's history entry, so each tab has its own. Saving is safe without this.
{
  const PAUSE_MS = 250; // browsers limit how often an entry may be replaced
  const editor = document.querySelector("form[data-draft]");
  let waiting;

  const keep = () => {
    const draft = Object.fromEntries(new FormData(editor));
    delete draft.csrfmiddlewaretoken;
    history.replaceState({ draft }, "");
  };

  for (const [name, value] of Object.entries(history.state?.draft ?? {})) {
    const field = editor.elements.namedItem(name);
    if (field) field.value = value;
  }

  editor.addEventListener("input", () => {
    if (waiting) return;
    keep();
    waiting = setTimeout(() => {
      waiting = null;
      keep();
    }, PAUSE_MS);
  });
  editor.addEventListener("change", keep);
  editor.addEventListener("submit", keep);
}
