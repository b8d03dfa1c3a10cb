// Forwarding comes apart from the shell, which takes it from this script's element.

import { Calls } from "./calls.js";

Object.assign(/** @type {Element} */ (document.currentScript), { provides: Calls });
