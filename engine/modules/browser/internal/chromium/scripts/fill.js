/**
 * Gives a field a value, with the events that a person's doing so would cause.
 * @this {HTMLInputElement & Pick<HTMLSelectElement, "options" | "selectedIndex">}
 * @param {string} value
 * @returns {void}
 */
function fill(value) {
  const announce = (/** @type {string[]} */ ...events) => {
    for (const name of events) this.dispatchEvent(new Event(name, { bubbles: true }));
  };
  // A field in a frame is no instance of this window's classes, so selectors tell the kinds apart.
  if (this.matches("select")) {
    this.selectedIndex = [...this.options].findIndex((option) => option.label.trim().split(/\s+/).join(" ") === value);
    announce("input", "change");
  } else if (this.matches("[type=checkbox], [type=radio]")) {
    if (this.checked !== (value === "checked")) this.click();
  } else if (this.matches("[type=date], [type=time], [type=datetime-local], [type=month], [type=week], [type=color], [type=range]")) {
    this.value = value;
    announce("input", "change");
  } else {
    this.focus();
    if (!this.matches(":focus")) throw new Error("the page has moved the focus");
    this.ownerDocument.execCommand("selectAll");
    this.ownerDocument.execCommand(value === "" ? "delete" : "insertText", false, value);
    // A list of suggestions would close, and take the text with it.
    if (!this.matches("[role=combobox], [aria-autocomplete]")) this.blur();
  }
}
