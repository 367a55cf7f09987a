const cases = [...document.querySelectorAll("details[data-outcome]")].map((node) => [node, node.textContent.toLowerCase()]);
const [search, outcome, shown] = ["search", "outcome", "shown"].map((id) => document.getElementById(id));

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const [node, text] of cases) {
    const otherOutcome = outcome.value !== "" && node.dataset.outcome !== outcome.value;
    node.hidden = otherOutcome || !words.every((word) => text.includes(word));
  }
  shown.textContent = `${cases.filter(([node]) => !node.hidden).length} shown`;
}

search.addEventListener("input", filter);
outcome.addEventListener("input", filter);
