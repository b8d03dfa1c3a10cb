/** The characters of keys and values that one area of one site may hold. */
export const AREA_LIMIT = 1 << 20;

/**
 * @param {Areas} areas
 * @param {Change} change
 */
export function applyChange(areas, [name, key, value]) {
  if (key === null) areas[name].clear();
  else if (value === null) areas[name].delete(key);
  else areas[name].set(key, value);
}

/** @param {Map<string, string>} area */
export function areaSize(area) {
  let size = 0;
  for (const [key, value] of area) size += key.length + value.length;
  return size;
}
