
const RANK = { note: 0, warning: 1, error: 2 };
const data = JSON.parse(document.getElementById("data").textContent);
const form = document.getElementById("filters");

const isRegression = (finding) => finding.state === "new" || finding.state === "worse";
data.findings.sort((a, b) => isRegression(b) - isRegression(a) || RANK[b.level] - RANK[a.level]);

function render() {
  const [view, text, architecture, rule, level] =
    ["view", "text", "architecture", "rule", "level"].map((name) => form.elements[name].value);
  const mentions = (...texts) => texts.some((each) => each.toLowerCase().includes(text.trim().toLowerCase()));
  const findings = data.findings.filter((each) =>
    (RANK[each.level] >= RANK[level] || rule || each.rule === "kernel-not-analyzed")
    && (!rule || each.rule === rule) && (!architecture || each.architectures.includes(architecture)));
  let shown, content;
  if (view === "findings") {
    shown = findings.filter((each) => mentions(each.path, each.message, ...each.kernels));
    content = findingsView(shown, data.rules);
  } else {
    const found = new Set(findings.flatMap((each) => each.kernels));
    shown = data.kernels.filter((each) => mentions(each.path, each.name) && (!rule || found.has(each.name)));
    content = overview(shown, data.targets.filter((each) => !architecture || each.name === architecture));
  }
  form.elements.level.disabled = view === "kernels" || Boolean(rule);
  document.getElementById("count").textContent = `${number(shown.length)} of ${number(data[view].length)} ${view}`;
  document.querySelector("main").replaceChildren(content);
}

document.getElementById("summary").textContent = data.summary[0];
document.getElementById("about").append(...[...data.summary.slice(1), ...data.notices].map((each) => element("li", {}, each)));
form.elements.architecture.append(...data.targets.map((each) => new Option(each.name)));
form.elements.rule.append(...[...new Set(data.findings.map((each) => each.rule))].sort().map((each) => new Option(each)));
form.elements.level.value = data.minLevel;
form.addEventListener("input", render);
form.addEventListener("submit", (event) => event.preventDefault());
render();
