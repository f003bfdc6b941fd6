const filter = document.getElementById("filter");
const verdicts = ["pass", "fail", "incomplete"];
const hosts = [...document.querySelectorAll("#hosts > tbody")].map((element) => ({
  element,
  text: [...element.querySelectorAll(".summary, .why")]
    .map((part) => part.textContent.toLowerCase())
    .join(" "),
}));
filter?.addEventListener("input", () => {
  const words = filter.value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const { element, text } of hosts) {
    // A failed host's row also says "passed", so a verdict is matched as a whole.
    element.hidden = !words.every((word) =>
      verdicts.includes(word) ? word === element.dataset.verdict : text.includes(word),
    );
    shown += element.hidden ? 0 : 1;
  }
  document.getElementById("shown").textContent = `${shown} of ${hosts.length} hosts`;
});
