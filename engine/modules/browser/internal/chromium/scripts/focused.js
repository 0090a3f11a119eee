/**
 * @this {HTMLElement}
 * @returns {boolean}
 */
function focused() {
  return this.matches(":focus");
}
