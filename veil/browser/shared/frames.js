export const SANDBOX = "allow-scripts allow-forms allow-modals";
export const PERMISSIONS = "autoplay *; fullscreen *";

/**
 * The first document of a page's frame. It is the same for every site, so a browser may save it.
 * @param {string} runtime
 */
export function blankPage(runtime) {
  return `<!doctype html><script>${runtime}</${"script"}>`;
}
