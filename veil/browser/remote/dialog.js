// Runs at the publisher, in the blank tab that stands for a dialog.

const STYLE = `
  body { margin: 0; font: 16px/1.5 system-ui, sans-serif; }
  img { position: fixed; width: 100%; }
  dialog { box-sizing: border-box; width: min(30rem, 100vw - 2rem); border: 1px solid #6b7280; border-radius: 6px; }
  dialog::backdrop { background: #0008; }
  p { margin-top: 0; max-height: 50vh; overflow: auto; white-space: pre-wrap; overflow-wrap: anywhere; }
  input, button { box-sizing: border-box; min-height: 2.75rem; padding: 0 0.9rem; font: inherit; }
  input { width: 100%; margin-bottom: 1rem; }
  button { min-width: 6rem; margin-right: 0.5rem; cursor: pointer; }`;

/** @type {(tag: string, properties?: object) => any} */
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

/** @param {{text: string, refusable: boolean, prompt: string | null, backdrop: string}} dialog */
async function drawDialog({ text, refusable, prompt, backdrop }) {
  const [box, form] = [element("dialog"), element("form", { method: "dialog" })];
  const field = element("input", { value: prompt ?? "", hidden: prompt === null, autofocus: prompt !== null });
  const accept = element("button", { textContent: "OK", value: "ok", autofocus: prompt === null });
  const refuse = element("button", { textContent: "Cancel", hidden: !refusable });
  const picture = element("img", { alt: "", src: `data:image/jpeg;base64,${backdrop}` });
  form.append(element("p", { textContent: text }), field, accept, refuse);
  box.append(form);
  const viewport = element("meta", { name: "viewport", content: "width=device-width" });
  document.head.append(viewport, element("style", { textContent: STYLE }));
  document.body.append(picture, box);
  box.showModal();
  field.select();
  const answered = new Promise((resolve) => {
    box.addEventListener("close", () => resolve(box.returnValue === "ok" ? field.value : null));
  });
  Object.assign(window, { answered, dismiss: () => box.close() });
  await picture.decode().catch(() => {});
}

Object.assign(window, { drawDialog });
