"use strict";
// Names from the data enter the page only as text nodes, never as markup.

const { drugs, details, colours, further, yardstick } = JSON.parse(document.getElementById("data").textContent);
const [BLUE, ORANGE, GREY, FAINT] = ["#0072B2", "#E69F00", "#8b94a3", "#e6e9ee"];
const SYMBOLS = ["●", "■", "▲", "◆", "▼", "✚", "✖", "★"];
const [WIDTH, HEIGHT] = [360, 250];
const FIRST_ROWS = 25;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const text = (x, y, anchor, content, more = {}) =>
  svg("text", { x, y, "text-anchor": anchor, "dominant-baseline": "central", ...more }, content);
const line = (x1, y1, x2, y2, stroke, more = {}) => svg("line", { x1, y1, x2, y2, stroke, ...more });
const dashed = (...ends) => line(...ends, GREY, { "stroke-dasharray": "4 3" });
const note = (content) => html("p", { class: "note" }, content);
const fixed = (value) => (value === null ? "–" : value.toFixed(2));
const distinct = (values) => [...new Set(values)];

// An axis over `values`, with round ticks.
function linear(values) {
  const known = values.filter((value) => value !== null);
  const [least, most] = [Math.min(...known), Math.max(...known)];
  const margin = (most - least) * 0.06 || 0.5;
  const [low, high] = [least - margin, most + margin];
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = power * [1, 2, 5, 10].find((n) => (high - low) / (n * power) <= 6);
  const ticks = [];
  for (let i = Math.ceil(low / step); i * step <= high; i++) {
    ticks.push([i * step, String(+(i * step).toPrecision(6))]);
  }
  return { low, high, ticks };
}

// A panel with both axes. `draw` gets the functions from values to positions.
function plot(xAxis, yAxis, xTitle, yTitle, draw) {
  const [left, right, top, bottom] = [56, WIDTH - 10, 8, HEIGHT - 40];
  const scale = ({ low, high }, from, to) => (v) => from + ((v - low) / (high - low)) * (to - from);
  const [x, y] = [scale(xAxis, left, right), scale(yAxis, bottom, top)];
  return svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${yTitle} against ${xTitle}` },
    yAxis.ticks.map(([v, name]) => [line(left, y(v), right, y(v), FAINT), text(left - 5, y(v), "end", name)]),
    xAxis.ticks.map(([v, name]) => text(x(v), bottom + 11, "middle", name)),
    line(left, bottom, right, bottom, GREY),
    text((left + right) / 2, HEIGHT - 9, "middle", xTitle),
    text(-(top + bottom) / 2, 8, "middle", yTitle, { transform: "rotate(-90)" }),
    draw(x, y),
  );
}

function symbolOf(reducer) {
  return SYMBOLS[Object.keys(colours).indexOf(reducer) % SYMBOLS.length];
}

function curvePlot(drug, learner, error) {
  const curves = drug.curves.filter((curve) => curve.learner === learner);
  const ks = distinct(curves.flatMap((curve) => curve.k)).sort((a, b) => (a ?? Infinity) - (b ?? Infinity));
  const every = Math.ceil(ks.length / 8);
  const ticks = ks.map((k, i) => [i, String(k ?? "all")]).filter(([i]) => (ks.length - 1 - i) % every === 0);
  const yAxis = linear([drug.baseline, ...curves.flatMap((curve) => curve[error])]);
  const title = error === "cv" ? "cross-validation MSE" : "test MSE";
  const chart = plot({ low: -0.5, high: ks.length - 0.5, ticks }, yAxis, "features (k)", title, (x, y) => [
    dashed(x(-0.5), y(drug.baseline), x(ks.length - 0.5), y(drug.baseline)),
    curves.map((curve, n) => {
      const colour = colours[curve.reducer];
      // Models without a k stand side by side at `all`.
      const shift = (k) => (k === null ? (0.7 * (n + 0.5)) / curves.length - 0.35 : 0);
      const points = curve.k
        .map((k, i) => ({ k, value: curve[error][i], at: [x(ks.indexOf(k) + shift(k)), y(curve[error][i])] }))
        .filter(({ value }) => value !== null);
      const joined = points.filter(({ k }) => k !== null).map(({ at }) => at.join());
      const style = `fill:${colour};font-size:${ks.length > 12 ? 8 : 13}px`;
      return [
        svg("polyline", { points: joined.join(" "), fill: "none", stroke: colour, "stroke-width": 1.5 }),
        points.map(({ k, value, at }) =>
          svg("g", {}, svg("title", {}, `${curve.reducer}, k = ${k ?? "all"}: ${value}`),
            text(...at, "middle", symbolOf(curve.reducer), { style }))),
      ];
    }),
  ]);
  const keys = curves.map(({ reducer }) =>
    html("span", {}, html("span", { style: `color:${colours[reducer]}` }, symbolOf(reducer)), ` ${reducer}`));
  return [chart, html("div", { class: "legend" }, keys, html("span", {}, "- - baseline"))];
}

function curvePanel(drug) {
  const menu = (label, options) =>
    html("select", { "aria-label": label }, options.map(([value, name]) => html("option", { value }, name)));
  const learner = menu("Learner", distinct(drug.curves.map((c) => c.learner)).map((name) => [name, name]));
  const error = menu("Error", [["test", "test error"], ["cv", "cross-validation"]]);
  const holder = html("div", {});
  const redraw = () => holder.replaceChildren(...curvePlot(drug, learner.value, error.value));
  learner.value = drug.learner;
  learner.onchange = error.onchange = redraw;
  redraw();
  return [learner, error, holder];
}

function predictionPanel({ lines, constant }) {
  if (!lines) return note("The run holds no predictions for this drug.");
  const axis = linear([...lines.observed, ...lines.predicted]);
  return [
    note(`${lines.model}; test lines of the first split.`),
    constant ? note(`Splits left out of r, as the prediction was constant: ${constant}.`) : [],
    plot(axis, axis, "observed", "predicted", (x, y) => [
      dashed(x(axis.low), y(axis.low), x(axis.high), y(axis.high)),
      lines.names.map((name, i) =>
        svg("circle", { cx: x(lines.observed[i]), cy: y(lines.predicted[i]), r: 2.8, fill: BLUE, opacity: 0.55 },
          svg("title", {}, name))),
    ]),
  ];
}

function genePanel({ genes }) {
  if (!genes) return note("No gene-selecting model with importances uses a feature for this drug.");
  const [left, room, step] = [160, 145, 22];
  const largest = Math.max(...genes.values.map(Math.abs)) || 1;
  const rows = genes.names.map((name, i) => {
    const [value, y] = [genes.values[i], step * (i + 0.5)];
    const width = (room * Math.abs(value)) / largest;
    const colour = !genes.signed ? GREY : value > 0 ? ORANGE : BLUE;
    return svg("g", {}, svg("title", {}, name),
      text(left - 6, y, "end", name.length > 19 ? `${name.slice(0, 18)}…` : name),
      svg("rect", { x: left, y: y - 7, width, height: 14, fill: colour }),
      text(left + width + 4, y, "start", `${genes.signed && value > 0 ? "+" : ""}${+value.toPrecision(2)}`));
  });
  const meaning = genes.signed
    ? "Standardised coefficients: plus goes with resistance, minus with sensitivity."
    : "Shares of the model's total importance; for trees, of the impurity gain.";
  return [
    note(`${genes.model}. ${meaning}`),
    svg("svg", { viewBox: `0 0 ${WIDTH} ${step * rows.length}`, "aria-label": "Top genes" }, rows),
  ];
}

function baselinePanel({ rivals }) {
  const columns = Object.entries({ ratio: "Error", r: "r", ...further });
  const row = (tag, first, rest) =>
    html("tr", {}, html(tag, {}, first), rest.map((content) => html(tag, { class: "number" }, content)));
  return [
    html("table", { class: "rivals" },
      row("th", "", columns.map(([, name]) => name)),
      rivals.map((rival) => row("td", rival.name, columns.map(([key]) => fixed(rival[key]))))),
    rivals.some(({ name }) => name.endsWith("*")) ? note(yardstick) : [],
  ];
}

function drugRow(drug) {
  const cell = (kind, ...content) => html("td", { class: kind }, content);
  // On a phone, a long name then breaks after an underscore.
  const model = drug.model.split(/(?<=_)/).map((part) => [part, html("wbr", {})]);
  const opener = html("button", { "aria-expanded": false }, drug.name);
  const row = html("tr", { class: "drug" },
    cell("", opener, " ", html("small", {}, drug.id)),
    details.map((key) => cell("wide", drug[key])),
    cell("", model, drug.unfinished ? [" ", html("small", {}, "so far")] : []),
    cell("number wide", drug.features.toLocaleString("en")), cell("number", fixed(drug.ratio)),
    cell(drug.significant ? "number" : "number weak", fixed(drug.r)),
    Object.keys(further).map((key) => cell("number wide", fixed(drug[key]))));
  let opened = null;
  row.onclick = () => {
    opener.setAttribute("aria-expanded", !opened);
    if (opened) {
      opened.remove();
      opened = null;
      return;
    }
    const panels = {
      "Error against k": curvePanel,
      "Predicted against observed": predictionPanel,
      "Top genes": genePanel,
      ...(drug.rivals.length > 1 && { "Beside the baselines": baselinePanel }),
    };
    const parts = Object.entries(panels).map(([title, make]) => html("div", {}, html("h4", {}, title), make(drug)));
    opened = html("tr", {}, html("td", { colspan: row.cells.length }, html("div", { class: "panels" }, parts)));
    row.after(opened);
  };
  return row;
}

function startDrugTable(section) {
  const [search, more] = [section.querySelector("input"), section.querySelector(".more")];
  const words = (drug) =>
    [drug.id, drug.name, drug.targets, drug.pathway, drug.model, ...(drug.genes?.names ?? [])].join(" ").toLowerCase();
  let limit = FIRST_ROWS;
  function show() {
    const wanted = search.value.toLowerCase().split(/\s+/);
    const found = drugs.filter((drug) => wanted.every((word) => words(drug).includes(word)));
    section.querySelector("tbody").replaceChildren(...found.slice(0, limit).map(drugRow));
    section.querySelector("[role=status]").textContent = `${Math.min(found.length, limit)} of ${drugs.length} shown`;
    more.hidden = found.length <= limit;
  }
  for (const button of section.querySelectorAll("th button")) {
    button.onclick = () => {
      const [key, header] = [button.dataset.key, button.parentElement];
      const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of header.parentElement.children) other.removeAttribute("aria-sort");
      header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const order = (a, b) => (typeof a === "string" ? a.localeCompare(b) : a - b);
      drugs.sort((a, b) => (a[key] === null) - (b[key] === null) || sign * order(a[key], b[key]));
      show();
    };
  }
  search.oninput = show;
  more.onclick = () => {
    limit = Infinity;
    show();
  };
  show();
}

for (const card of document.querySelectorAll(".card")) {
  const [tabs, charts] = [card.querySelectorAll(".tabs button"), card.querySelectorAll(".chart")];
  tabs.forEach((tab, chosen) => {
    tab.onclick = () =>
      charts.forEach((chart, i) => {
        chart.hidden = i !== chosen;
        tabs[i].setAttribute("aria-pressed", i === chosen);
      });
  });
}
for (const link of document.querySelectorAll(".findings a[data-tab]")) {
  const tabs = document.querySelectorAll(`${link.hash} .tabs button`);
  link.onclick = () => [...tabs].find((tab) => tab.textContent === link.dataset.tab)?.click();
}
startDrugTable(document.getElementById("drugs"));
