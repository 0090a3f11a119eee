/**
 * Returns the site's storage, after replacing it with the given one, if any.
 * @typedef {{origin: string, local?: Record<string, string>, session?: Record<string, string>}} SiteStorage
 * @param {SiteStorage | null} given
 * @returns {SiteStorage}
 */
function storage(given) {
  const longestValue = 16 << 10;
  const roomForEach = 128 << 10;
  const exchange = (/** @type {Storage} */ area, /** @type {Record<string, string> | undefined} */ items) => {
    if (given?.origin === location.origin) {
      area.clear();
      for (const [key, value] of Object.entries(items ?? {})) area.setItem(key, value);
    }
    const size = (/** @type {[string, string]} */ [key, value]) => key.length + value.length;
    const shortestFirst = Object.entries(area).sort((a, b) => size(a) - size(b));
    let room = roomForEach;
    return Object.fromEntries(
      shortestFirst.filter((item) => {
        room -= size(item);
        return room >= 0 && size(item) <= longestValue;
      }),
    );
  };
  return { origin: location.origin, local: exchange(localStorage, given?.local), session: exchange(sessionStorage, given?.session) };
}
