// Ordinary sites keep state in the browser, and that too is a trace.
localStorage.setItem("lanternfish-last-page", document.title);

const visits = document.getElementById("visits");
if (visits) visits.textContent = `Last read: ${localStorage.getItem("lanternfish-last-page")}`;
