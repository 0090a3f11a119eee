// Keeps what is typed into a form, in this tab, until the form is sent. So it outlasts a reload and a
// visit to another page. A password is never kept.

/** @typedef {HTMLInputElement | HTMLTextAreaElement} Field */

const textFields = "input:not([type=hidden], [type=checkbox]), textarea";
const prefix = "draft ";

/**
 * @param {Element | Document} element
 * @returns {Field[]}
 */
function fieldsIn(element) {
  return [.../** @type {NodeListOf<Field>} */ (element.querySelectorAll(textFields))];
}

/**
 * Returns the fields below an element that someone has typed in.
 * @param {Element} element
 * @returns {Field[]}
 */
export function typedIn(element) {
  return fieldsIn(element).filter((field) => field.value !== field.defaultValue);
}

/**
 * Returns where a field's draft is stored, or null if it gets none.
 * @param {Field} field
 * @returns {string | null}
 */
function slotOf(field) {
  return field.type !== "password" && field.form?.method === "post" ? `${prefix}${field.form.getAttribute("id")} ${field.name}` : null;
}

/** @param {Field} field */
function save(field) {
  const slot = slotOf(field);
  if (slot && field.value !== field.defaultValue) sessionStorage.setItem(slot, field.value);
  else if (slot) sessionStorage.removeItem(slot);
}

/**
 * Empties a form that has been sent, but for what was typed into it since.
 * @param {HTMLFormElement} form
 * @param {URLSearchParams} sent
 */
export function clear(form, sent) {
  const since = typedIn(form).map((field) => ({ field, value: field.value })).filter(({ field, value }) => value !== sent.get(field.name));
  form.reset();
  for (const { field, value } of since) field.value = value;
  fieldsIn(form).forEach(save);
}

/** Forgets every draft. */
export function clearAll() {
  for (const slot of Object.keys(sessionStorage)) {
    if (slot.startsWith(prefix)) sessionStorage.removeItem(slot);
  }
}

for (const field of fieldsIn(document)) {
  const draft = sessionStorage.getItem(slotOf(field) ?? "");
  if (draft === null) continue;
  field.value = draft;
  field.closest("details")?.setAttribute("open", "");
}

addEventListener("input", ({ target }) => {
  if (target instanceof Element && target.matches(textFields)) save(/** @type {Field} */ (target));
});
