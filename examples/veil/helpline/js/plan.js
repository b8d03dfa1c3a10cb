const plan = document.querySelector("#plan");
if (plan) {
  plan.value = localStorage.getItem("plan") ?? "";
  plan.addEventListener("input", () => localStorage.setItem("plan", plan.value));
}
