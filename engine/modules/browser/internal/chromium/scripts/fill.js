/**
 * Gives a field a value, with the events that a person's doing so would cause.
 * @this {HTMLElement}
 * @param {string} value
 * @returns {void}
 */
function fill(value) {
  const announce = (/** @type {string[]} */ ...events) => {
    for (const name of events) this.dispatchEvent(new Event(name, { bubbles: true }));
  };
  // A field in a frame is no instance of this window's classes.
  const field = /** @type {HTMLInputElement} */ (this);
  if (this.matches("select")) {
    const list = /** @type {HTMLSelectElement} */ (this);
    list.selectedIndex = [...list.options].findIndex((option) => option.label.trim().split(/\s+/).join(" ") === value);
    announce("input", "change");
  } else if (this.matches("[type=checkbox], [type=radio]")) {
    if (field.checked !== (value === "checked")) field.click();
  } else if (this.matches("[type=date], [type=time], [type=datetime-local], [type=month], [type=week], [type=color], [type=range]")) {
    field.value = value;
    announce("input", "change");
  } else {
    this.focus();
    if (!this.matches(":focus")) throw new Error("the page has moved the focus");
    this.ownerDocument.execCommand("selectAll");
    this.ownerDocument.execCommand(value === "" ? "delete" : "insertText", false, value);
    this.blur();
  }
}
