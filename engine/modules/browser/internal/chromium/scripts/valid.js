/**
 * Says whether the browser's own checks let this control send its form. One that sends none passes.
 * @this {HTMLInputElement}
 * @returns {boolean}
 */
function valid() {
  const sends = this.matches("button:not([type=button], [type=reset]), input:not([type=button], [type=reset], [type=checkbox], [type=radio])");
  // A field that is named like one of a form's methods would hide it.
  const matches = (/** @type {string} */ selector) => Element.prototype.matches.call(this.form, selector);
  return !sends || !this.form || this.formNoValidate || matches("[novalidate], :valid");
}
