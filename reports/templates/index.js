const byId = (id) => document.getElementById(id);
const verdicts = ["pass", "fail", "incomplete"];
const hosts = [...document.querySelectorAll("#hosts > tbody > tr")];
let most = hosts.filter((row) => !row.hidden).length;

function matches(element, query) {
  const { verdict, words = "" } = element.dataset;
  const unsearched = element.querySelector(".unsearched")?.textContent ?? "";
  const text = `${element.textContent.replace(unsearched, "")} ${words}`.toLowerCase();
  // A failed host's row says "pass" of its other subjects, so a verdict is matched as a whole.
  const has = (word) => (verdict && verdicts.includes(word) ? word === verdict : text.includes(word));
  return query.toLowerCase().split(/\s+/).every(has);
}

function showHosts() {
  const query = byId("filter")?.value ?? "";
  hosts.forEach((row, place) => (row.hidden = query ? !matches(row, query) : place >= most));
  const shown = hosts.filter((row) => !row.hidden).length;
  byId("all").hidden = Boolean(query) || shown === hosts.length;
  byId("shown")?.replaceChildren(shown < hosts.length ? `${shown} of ${hosts.length} hosts` : "");
}

function showAll() {
  most = Infinity;
  showHosts();
}

byId("filter")?.addEventListener("input", showHosts);
byId("all").addEventListener("click", showAll);
addEventListener("beforeprint", showAll);
byId("measurement")?.addEventListener("input", ({ target }) => {
  for (const plot of byId("rest").children) plot.hidden = !matches(plot, target.value);
});
showHosts();
