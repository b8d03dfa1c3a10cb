// DOM hiding's stub comes apart from the shell, which takes it from this script's element.

import { Screen } from "./screen.js";

Object.assign(/** @type {Element} */ (document.currentScript), { provides: Screen });
