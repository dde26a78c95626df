
const SECTOR_BYTES = 32;
const BANK_BYTES = 4;
const PICTURE_WIDTH = 1000;

const picture = (height, label, shapes) =>
  element("svg", { viewBox: `0 0 ${PICTURE_WIDTH} ${height}`, role: "img", "aria-label": label }, shapes);

// Yields each aligned piece of `size` bytes that a lane touches, with the part of it that the lane uses.
function* pieces({ addresses, width }, size) {
  for (const [lane, start] of addresses.entries()) {
    if (start === null) continue;
    for (let piece = Math.floor(start / size); piece * size < start + width; piece++) {
      const from = Math.max(start - piece * size, 0);
      yield { lane, piece, from, to: Math.min(start + width - piece * size, size) };
    }
  }
}

function sectorPicture(lanes) {
  const touched = [...pieces(lanes, SECTOR_BYTES)];
  const sectors = [...new Set(touched.map((each) => each.piece))].sort((a, b) => a - b);
  const [laneStep, step] = [PICTURE_WIDTH / lanes.addresses.length, PICTURE_WIDTH / sectors.length];
  const scale = (step - 2) / SECTOR_BYTES;
  const label = `Lanes above, and below the ${sectors.length} sectors of 32 bytes that they touch. Only the filled part is used.`;
  return [element("h3", {}, label), picture(72, label, [
    ...lanes.addresses.map((_, lane) => element("text", { x: (lane + 0.5) * laneStep, y: 9, "text-anchor": "middle" }, `${lane}`)),
    ...sectors.map((_, index) => element("rect", { class: "unit", x: index * step, y: 48, width: step - 2, height: 22 })),
    ...touched.flatMap(({ lane, piece, from, to }) => {
      const x = sectors.indexOf(piece) * step + from * scale;
      const width = (to - from) * scale;
      const tip = element("title", {}, `lane ${lane}: byte ${number(lanes.addresses[lane])}`);
      return [
        element("line", { x1: (lane + 0.5) * laneStep, y1: 12, x2: x + width / 2, y2: 48 }),
        element("rect", { class: "lane", x, y: 48, width, height: 22 }, tip),
      ];
    }),
  ])];
}

function bankPicture(lanes) {
  const queues = Array.from({ length: lanes.banks }, () => new Map());
  for (const { lane, piece } of pieces(lanes, BANK_BYTES)) {
    const queue = queues[((piece % lanes.banks) + lanes.banks) % lanes.banks];
    queue.set(piece, [...(queue.get(piece) ?? []), lane]);
  }
  const depth = Math.max(...queues.map((queue) => queue.size));
  const unavoidable = Math.ceil(queues.reduce((sum, queue) => sum + queue.size, 0) / lanes.banks);
  const [step, row] = [PICTURE_WIDTH / lanes.banks, Math.min(12, 128 / depth)];
  const label = `The ${lanes.banks} banks, and the words that the warp wants from each. A bank serves one at a time.`;
  return [element("h3", {}, label), picture(depth * row + 14, label, queues.flatMap((queue, bank) => [
    element("text", { x: (bank + 0.5) * step, y: 9, "text-anchor": "middle" }, `${bank}`),
    element("rect", { class: "unit", x: bank * step, y: 12, width: step - 2, height: depth * row }),
    ...[...queue.values()].map((wanting, place) => element("rect",
      { class: place < unavoidable ? "lane" : "clash", x: bank * step, y: 12 + place * row, width: step - 2, height: row - 1 },
      element("title", {}, `lane ${wanting.join(", ")}`))),
  ]))];
}

function listing({ title, lines }) {
  const rows = lines.map(([line, text, isLit]) => element(isLit ? "mark" : "span", { "data-line": line }, text));
  return element("section", {}, element("h3", {}, title), element("pre", { tabindex: 0 }, rows));
}

function detail(finding, description) {
  const steps = finding.flow.flatMap(({ kind, location, message }) => [
    element("dt", { class: "dim" }, kind),
    element("dd", {}, message, element("span", { class: "dim" }, ` ${location.path}:${location.line}`)),
  ]);
  const line = { title: finding.path, lines: [[finding.line, finding.source, true]] };
  return element("article", {},
    element("h2", {}, element("span", { class: finding.level }, [finding.state, finding.level].join(" ").trim()),
      ` ${finding.rule} in ${finding.kernel}`),
    element("p", {}, finding.message),
    finding.fix && element("p", { class: "fix" }, element("b", {}, finding.checked_fix ? "Checked fix: " : "Fix: "), finding.fix),
    element("div", { class: "listings" }, (finding.listings.length ? finding.listings : [line]).map(listing)),
    finding.lanes && (finding.lanes.banks ? bankPicture : sectorPicture)(finding.lanes),
    steps.length > 0 && [element("h3", {}, "How it came about"), element("dl", { class: "flow" }, steps)],
    element("h3", {}, "About this rule"), element("p", { class: "dim" }, description));
}

function findingsView(findings, rules) {
  if (!findings.length) return element("p", { class: "dim" }, "No finding matches.");
  const [list, panel] = [element("div", {}), element("div", {})];
  function entry(finding) {
    function select() {
      list.querySelector('[aria-current="true"]')?.setAttribute("aria-current", false);
      button.setAttribute("aria-current", true);
      panel.replaceChildren(detail(finding, rules[finding.rule]));
    }
    const button = element("button", { class: "entry", click: select },
      element("b", { class: finding.level }, finding.rule), ` ${finding.kernel}`,
      element("span", { class: "dim" }, [`${finding.path}:${finding.line}`, finding.level, finding.state].filter(Boolean).join(" · ")));
    return button;
  }
  const navigation = element("nav", { "aria-label": "Findings" }, list, paged(list, findings, entry));
  list.firstChild.click();
  return element("div", { class: "split" }, navigation, panel);
}
