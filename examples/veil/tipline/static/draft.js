const { text, token } = document.getElementById("tip").elements;
let timer;

async function saveDraft() {
  const response = await fetch("/api/draft", {
    method: "PUT",
    headers: { "Content-Type": "application/json", "X-CSRF-Token": token.value },
    body: JSON.stringify({ text: text.value }),
  });
  const { words } = await response.json();
  document.getElementById("saved").textContent = `Draft saved: ${words} words.`;
}

text.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(saveDraft, 300);
});
