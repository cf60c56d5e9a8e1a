// The header, the controls and the details; and the one way in which the state changes.

const PANES = {
  flame: new FlameView(byId("flame")),
  tree: new TreeView(byId("tree")),
  kernels: new KernelView(byId("kernels")),
  callers: new CallerView(byId("callers")),
  roofline: new RooflineView(byId("roofline")),
  source: new SourceView(byId("source")),
};
const VIEWS = [
  { name: "overview", title: "Overview", panes: ["flame", "kernels"] },
  { name: "tree", title: "Tree", panes: ["tree"] },
  { name: "flame", title: "Flame graph", panes: ["flame"] },
  { name: "kernels", title: DATA.listsKernels ? "Kernels" : "Self time", panes: ["kernels", "callers"] },
  DATA.roofline && { name: "roofline", title: "Roofline", panes: ["roofline"] },
  DATA.source && { name: "source", title: "Source", panes: ["source"] },
].filter(Boolean);
const SYSTEM_IS_DARK = matchMedia("(prefers-color-scheme: dark)");

function update(changes) {
  if ("diff" in changes && changes.diff !== state.diff) Object.assign(state, { zoom: 0, node: -1 }); // another tree
  Object.assign(state, changes);
  draw();
  const changed = Object.entries(state).filter(([key, value]) => value !== DEFAULTS[key]);
  try {
    history.replaceState(null, "", `#${new URLSearchParams(changed)}`);
  } catch {
    // A notebook's frame has no address of its own.
  }
}

// An address may be stale or edited, so whatever does not fit keeps its default.
function readAddress() {
  Object.assign(state, DEFAULTS);
  for (const [key, text] of new URLSearchParams(location.hash.slice(1))) {
    const type = typeof DEFAULTS[key];
    if (type === "string") state[key] = text;
    if (type === "boolean") state[key] = text === "true";
    if (type === "number" && /^\d+$/.test(text)) state[key] = Number(text);
  }
  state.diff &&= DEFAULTS.diff;
  if (!VIEWS.some((view) => view.name === state.view)) state.view = DEFAULTS.view;
  if (!mode().tree.columns.some((column) => column.additive && column.name === state.metric)) state.metric = DEFAULTS.metric;
  for (const key of ["zoom", "node"]) if (state[key] >= mode().tree.parents.length) state[key] = DEFAULTS[key];
}

function draw() {
  const dark = state.theme ? state.theme === "dark" : SYSTEM_IS_DARK.matches;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  hideTip();
  drawControls();
  drawDetails();
  const { panes } = VIEWS.find((view) => view.name === state.view);
  document.querySelector("main").dataset.view = state.view;
  for (const name of Object.keys(PANES)) byId(name).hidden = !panes.includes(name);
  for (const name of panes) PANES[name].draw();
}

function drawControls() {
  const { column, sheet } = outline();
  for (const tab of byId("tabs").children) tab.setAttribute("aria-selected", tab.dataset.view === state.view);
  const sums = sheet.columns.filter((each) => each.additive);
  byId("metric").replaceChildren(...sums.map((each) => new Option(each.title, each.name, false, each === column)));
  byId("search").value = state.search;
  byId("diff").checked = state.diff;
  byId("fold").checked = state.fold;
  byId("reset").hidden = !state.zoom;
  const found = matches();
  const at = found?.nodes.indexOf(state.node) + 1;
  byId("matches").textContent = found
    ? `${at ? `${at} of ` : ""}${counted(found.nodes.length, "match", "matches")} · ${format(found.total, column.style, state.diff)}`
    : "";
}

// A node's value of the chosen metric, in words.
function describe(node) {
  const { column } = outline();
  const text = (side, signed) => format(column[side][node], column.style, signed);
  if (state.diff) return `${column.title} ${text("values", true)}, from ${text("base")} to ${text("new")}`;
  const part = numeric(column.values[node]) / numeric(column.total);
  return `${column.title} ${text("values")}${part ? ` (${percent(100 * part)})` : ""}`;
}

function drawDetails() {
  const { sheet, column, pathTo } = outline();
  if (state.node < 0) {
    const keys = `Keys: 1 to ${VIEWS.length} switch views, / searches, Enter steps through the matches, Escape resets.`;
    const sizes = state.diff ? " A box is as wide as all the changes inside it: red for more, blue for less." : "";
    byId("details").replaceChildren(element("div", "dim", `Click a box to zoom, or a row for its details.${sizes} ${keys}`));
    return;
  }
  const others = sheet.columns.filter((each) => each !== column && each.values[state.node]);
  const values = others.map((each) => `${each.title} ${format(each.values[state.node], each.style, state.diff)}`);
  const path = pathTo(state.node).slice(0, -1).map((node) => labelOf(sheet.frames[node]));
  byId("details").replaceChildren(
    element("code", "", FRAMES.names[selectedFrame()]),
    element("div", "", ...[describe(state.node), ...values].map((text) => element("span", "value", text))),
    element("div", "dim", path.join(" › ")),
  );
}

function drawHeader() {
  DATA.runs.forEach(({ title, facts, problems }, at) => {
    const heading = element("h1", "", at ? `base: ${title}` : DATA.title);
    const chips = [...facts.map((text) => element("span", "fact", text)), ...problems.map((text) => element("span", "fact problem", text))];
    byId("runs").append(element("div", "run", heading, ...chips));
  });
  const withCode = (text) => text.split("`").map((piece, at) => (at % 2 ? element("code", "", piece) : piece));
  for (const { evidence, advice, node } of DATA.findings) {
    const item = element("li", "", ...withCode(evidence), " ", element("span", "dim", ...withCode(advice)));
    const link = Object.assign(element("a", "", "Show"), { href: "#" });
    link.onclick = (event) => {
      event.preventDefault();
      update({ diff: false, view: "tree", search: "", zoom: 0, node });
    };
    byId("findings").append(item);
    if (node) item.append(link);
  }
  byId("findings").hidden = !DATA.findings.length;
  byId("notes").append(...DATA.notes.map((note) => element("div", "", ...withCode(note))));
  VIEWS.forEach(({ name, title }, at) => {
    const tab = Object.assign(element("button", "", title), { title: `Key ${at + 1}`, onclick: () => update({ view: name }) });
    tab.setAttribute("role", "tab");
    tab.dataset.view = name;
    byId("tabs").append(tab);
  });
  byId("diff-label").hidden = !DEFAULTS.diff;
  byId("fold-label").hidden = !FRAMES.libraries.includes(1);
}

function stepThroughMatches(step) {
  const nodes = matches()?.nodes;
  if (!nodes?.length) return;
  const at = nodes.indexOf(state.node);
  const node = nodes.at(at < 0 ? Math.min(step, 0) : (at + step) % nodes.length);
  const inFlame = !byId("flame").hidden;
  update({ node, zoom: inFlame ? outline().parents[node] : 0 });
}

function press(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const typing = target === byId("search");
  if (key === "Escape") {
    update(typing && state.search ? { search: "" } : { zoom: 0, node: -1 });
    target.blur?.();
  } else if (key === "Enter" && !target.matches("button, a")) {
    stepThroughMatches(event.shiftKey ? -1 : 1);
  } else if (typing || target === byId("metric")) {
    return;
  } else if (key === "/") {
    byId("search").select();
  } else if (/^[1-9]$/.test(key) && VIEWS[key - 1]) {
    update({ view: VIEWS[key - 1].name });
  } else if (state.view !== "tree" || !PANES.tree.press(key)) {
    return;
  }
  event.preventDefault();
}

byId("search").oninput = (event) => update({ search: event.target.value });
byId("metric").onchange = (event) => update({ metric: event.target.value });
byId("diff").onchange = (event) => update({ diff: event.target.checked });
byId("fold").onchange = (event) => update({ fold: event.target.checked, zoom: 0 });
byId("reset").onclick = () => update({ zoom: 0 });
byId("theme").onclick = () => update({ theme: isDark() ? "light" : "dark" });
addEventListener("keydown", press);
addEventListener("resize", draw);
addEventListener("hashchange", () => (readAddress(), draw()));
SYSTEM_IS_DARK.addEventListener("change", draw);
drawHeader();
readAddress();
draw();
