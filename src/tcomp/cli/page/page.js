"use strict";
// The tree, the charts' cursor and the tabs. A model's names only ever become text nodes.

const DATA = JSON.parse(document.getElementById("data").textContent);
const FIELDS = "kind name module place type layout bytes cost errors cuts host culprit sent".split(" ");
const BOUNDS = { dram: "DRAM", compute: "compute", links: "links", overhead: "overhead" };
const LEVELS = [1e-5, 1e-3, 1e-2, 1e-1]; // Errors from each of these up have a colour of their own.
const CHIPS = DATA.mesh[0] * DATA.mesh[1];
const PAGE = 100; // Children that are drawn at a time.
const OPEN = 24; // Rows that are open at first.
const LOOSE = 8; // More ops than this, beside modules, are gathered in one row.

function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else if (value !== undefined) element.setAttribute(key, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const alphabetical = new Intl.Collator("en", { numeric: true }).compare;
const drift = (error) => (error >= 1e300 ? "not finite" : error ? error.toExponential(1) : "0");
const shade = (error) => `e${LEVELS.filter((least) => error >= least).length}`;

function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${" KMGT"[power]}iB` : `${bytes} B`;
}

function time(exact) {
  const seconds = +exact.toPrecision(2);
  const [unit, name] = seconds >= 1 ? [1, "s"] : seconds >= 1e-3 ? [1e-3, "ms"] : [1e-6, "µs"];
  return `${+(seconds / unit).toPrecision(2)} ${name}`;
}

function decode(program) {
  const rows = program.rows.map((numbers, id) => ({
    ...Object.fromEntries(FIELDS.map((field, i) => [field, DATA.values[numbers[i]]])),
    id,
    takes: numbers.slice(FIELDS.length),
    users: [],
  }));
  for (const row of rows) {
    const isOp = row.kind === "op";
    const [bound, seconds] = row.cost ?? [];
    for (const id of new Set(row.takes)) rows[id].users.push(row.id);
    row.text = [row.module, row.name, row.type, row.layout, row.place, row.kind, row.host && `host ${row.host}`];
    row.text = row.text.join(" ").toLowerCase();
    row.sums = {
      order: row.id,
      ops: +isOp,
      time: seconds ?? 0,
      bounds: seconds ? { [bound]: seconds } : {},
      held: isOp ? 0 : row.bytes,
      live: program.activations[row.id] ?? -1,
      drift: Math.max(-1, ...row.errors),
      sent: row.sent,
      hosted: +!!row.host,
      culprit: row.culprit,
    };
  }
  return rows;
}

// Each grouping gives the path of a row in the tree.
const parts = (row) => (row.module ? row.module.split(".") : []);
const anyLayer = (part) => part.replace(/(^|_)\d+$/, "$1*");
const GROUPINGS = {
  module: parts,
  "module, layers together": (row) => parts(row).map(anyLayer),
  "kind of op": (row) => [row.kind === "op" ? row.name : row.kind === "state" ? "state" : `${row.kind}s`],
};

function treeOf(rows, pathOf) {
  const group = (name) => ({ name, groups: new Map(), children: [], shown: PAGE });
  const root = group("");
  for (const row of rows) {
    let node = root;
    for (const part of pathOf(row)) {
      if (!node.groups.has(part)) node.groups.set(part, group(part));
      node = node.groups.get(part);
    }
    node.children.push({ name: row.name, row, sums: row.sums });
  }
  const finish = (node) => {
    while (node !== root && node.groups.size === 1 && !node.children.length) {
      const [only] = node.groups.values();
      Object.assign(node, only, { name: `${node.name}.${only.name}` });
    }
    const groups = [...node.groups.values()];
    const layers = groups.filter(({ name }) => /(^|_)\d+$/.test(name));
    node.layers = layers.length > 1 ? layers.length : 0;
    if (groups.length && node.children.length > LOOSE) {
      const name = node === root ? "outside any module" : "its own ops";
      groups.push({ ...group(name), children: node.children.splice(0), isLoose: true });
    }
    node.children = [...groups.map(finish), ...node.children];
    for (const child of node.children) child.parent = node;
    node.sums = node.children.map((child) => child.sums).reduce(added, NOTHING);
    // Layers go by their numbers, even where a dump prepares the last one's weights first.
    const orders = layers.map((layer) => layer.sums.order).sort((a, b) => a - b);
    layers.sort((a, b) => alphabetical(a.name, b.name)).forEach((layer, i) => (layer.sums.order = orders[i]));
    return node;
  };
  return Object.assign(finish(root), { isOpen: true });
}

const NOTHING = { order: Infinity, ops: 0, time: 0, bounds: {}, held: 0, sent: 0, live: -1, drift: -1, hosted: 0, culprit: 0 };

function added(a, b) {
  const sums = { order: Math.min(a.order, b.order), bounds: { ...a.bounds } };
  for (const key of ["ops", "time", "held", "sent", "hosted"]) sums[key] = a[key] + b[key];
  for (const key of ["live", "drift", "culprit"]) sums[key] = Math.max(a[key], b[key]);
  for (const key in b.bounds) sums.bounds[key] = (sums.bounds[key] ?? 0) + b.bounds[key];
  return sums;
}

const boundOf = ({ bounds }) => Object.keys(bounds).sort((a, b) => bounds[b] - bounds[a])[0];

class Tree {
  constructor(element, rows) {
    this.rows = rows;
    this.whole = rows.map((row) => row.sums).reduce(added, NOTHING);
    this.sorting = { key: "order", sign: 1 };
    this.columns = [
      { key: "name", title: "Name" },
      this.whole.time && { key: "time", title: "Time", more: ", estimated" },
      this.whole.time && { key: "bound", title: "Bound by" },
      this.whole.sent && { key: "sent", title: "Sent", hint: "The bytes of collectives' results, on one chip" },
      this.whole.held && { key: "held", title: "Weights", more: ", state" },
      this.whole.live >= 0 && { key: "live", title: "Activations", hint: "The most that are live, as an op ends" },
      this.whole.drift >= 0 && { key: "drift", title: "Error" },
    ].filter(Boolean);
    const label = "Search by module, op, shape, layout or file";
    this.search = h("input", { type: "search", placeholder: label, "aria-label": label, oninput: () => this.build() });
    const named = rows.some((row) => row.module);
    const options = Object.keys(GROUPINGS).map((name) => h("option", { value: name }, named || name !== "module" ? name : "nothing"));
    this.grouping = h("select", { onchange: () => this.build() }, options.filter((_, i) => named || i !== 1));
    this.status = h("output", { class: "aside" });
    this.grid = h("div", { class: "grid", role: "treegrid", "aria-label": "Modules and ops", onkeydown: (event) => this.press(event) });
    const worst = this.whole.drift > 0 && rows.find((row) => row.sums.drift === this.whole.drift);
    const tools = h("div", { class: "tools" }, this.search, h("label", {}, "Group by", this.grouping),
      worst && h("button", { onclick: () => this.reveal(worst.id) }, "Go to the largest error"), this.status);
    element.replaceChildren(tools, this.grid);
    this.build();
  }

  build() {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = this.rows.filter((row) => words.every((word) => row.text.includes(word)));
    this.root = treeOf(found, GROUPINGS[this.grouping.value]);
    const { time: seconds } = this.root.sums;
    this.status.value = words.length ? `${found.length.toLocaleString("en")} found${seconds ? `, ${time(seconds)}` : ""}` : "";
    // Open the top levels while they are few. Layers stay closed, unless a search leaves few of them.
    let room = (words.length ? 3 : 1) * OPEN - this.root.children.length;
    const queue = [...this.root.children];
    for (const node of queue) {
      const isWanted = words.length || !(node.layers || node.isLoose || node.parent.layers || node.children?.every((child) => child.row));
      if (node.children && isWanted && node.children.length <= room) {
        node.isOpen = true;
        room -= node.children.length;
        queue.push(...node.children);
      }
    }
    this.current = null;
    this.draw();
  }

  sorted(nodes) {
    const { key, sign } = this.sorting;
    const rank = (node) => (node.sums.ops ? 0 : node.row ? 2 : 1); // Tensors come after what runs.
    const words = { name: (node) => node.name, bound: (node) => boundOf(node.sums) ?? "~" }[key];
    const compare = words
      ? (a, b) => alphabetical(words(a), words(b))
      : (a, b) => (key === "order" && rank(a) - rank(b)) || a.sums[key] - b.sums[key];
    return [...nodes].sort((a, b) => sign * compare(a, b) || a.sums.order - b.sums.order);
  }

  // A column sorts one way, then the other, and then gives back the order of the run.
  sort(key) {
    const first = key === "name" || key === "bound" ? 1 : -1;
    const { key: old, sign } = this.sorting;
    this.sorting = old !== key ? { key, sign: first } : sign === first ? { key, sign: -first } : { key: "order", sign: 1 };
    this.draw();
    this.grid.querySelector(`.heads .${key} button`).focus();
  }

  draw(focused) {
    const elements = [];
    this.visible = [];
    const visit = (parent, depth) => {
      const nodes = this.sorted(parent.children);
      const from = parent.from ?? 0;
      const more = (n, where, action) => n > 0 && { parent, action, name: `Show more of the ${n.toLocaleString("en")} ${where}` };
      const shown = [
        more(from, "above", () => Object.assign(parent, { from: Math.max(from - PAGE, 0) })),
        ...nodes.slice(from, parent.shown),
        more(nodes.length - parent.shown, "below", () => (parent.shown += 4 * PAGE)),
      ];
      for (const node of shown.filter(Boolean)) {
        this.visible.push(node);
        elements.push((node.element = this.line(node, depth)));
        if (node.isOpen && node.row) elements.push(this.about(node.row, depth));
        else if (node.isOpen) visit(node, depth + 1);
      }
    };
    visit(this.root, 0);
    this.grid.replaceChildren(this.heads(), ...elements);
    this.point(focused ?? (this.visible.includes(this.current) ? this.current : this.visible[0]), !!focused);
  }

  // One row at a time is a stop for the Tab key.
  point(node, withFocus) {
    if (!node) return;
    if (this.current) this.current.element.tabIndex = -1;
    (this.current = node).element.tabIndex = 0;
    if (withFocus) node.element.focus();
  }

  heads() {
    const { key: sorted, sign } = this.sorting;
    return h("div", { class: "row heads", role: "row" }, this.columns.map(({ key, title, more, hint }) =>
      h("div", { class: key, role: "columnheader", "aria-sort": key === sorted ? (sign > 0 ? "ascending" : "descending") : undefined },
        h("button", { title: hint, onclick: () => this.sort(key) }, title, more && h("b", { class: "wide" }, more)))));
  }

  line(node, depth) {
    const common = { role: "row", tabindex: -1, "aria-level": depth + 1, style: `--depth:${depth}`, onclick: () => this.toggle(node) };
    if (node.action) return h("div", { ...common, class: "row more" }, h("div", { class: "name", role: "gridcell" }, node.name));
    const { row, sums } = node;
    const note = row ? row.type : node.layers ? "" : sums.ops ? count(sums.ops, "op") : "";
    const share = sums.time / this.whole.time;
    const cells = {
      name: [
        !row && /^\d/.test(node.name) && node.parent.name && h("span", { class: "stack" }, `${node.parent.name.split(".").at(-1)}.`),
        h(node.isLoose ? "i" : "b", {}, node.name),
        node.layers && h("span", { class: "badge" }, count(node.layers, "layer")),
        sums.hosted && (row || !node.isOpen) && h("span", { class: "badge doubtful" }, row ? "host" : `${sums.hosted} on the host`),
        sums.culprit && (row || !node.isOpen) && h("span", { class: "badge bad" }, row ? "suspect" : "suspect inside"),
        h("span", { class: "aside" }, row && this.grouping.value !== "module" ? `${note}  ${row.module}` : note),
      ],
      time: sums.time && [
        h("div", { class: "shares" }, Object.keys(BOUNDS).filter((key) => sums.bounds[key]).map((key) =>
          h("i", { class: key, style: `width:${(100 * sums.bounds[key]) / this.whole.time}%` }))),
        h("span", {}, time(sums.time)),
        h("span", { class: "aside" }, share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`),
      ],
      bound: BOUNDS[boundOf(sums)],
      sent: sums.sent && size(sums.sent),
      held: sums.held && size(sums.held),
      live: sums.live >= 0 && size(sums.live),
      drift: sums.drift >= 0 && drift(sums.drift),
    };
    const colour = { weight: "weights", state: "state", argument: "activations" }[row?.kind] ?? "";
    return h("div", { ...common, class: `row ${row ? "leaf" : ""} ${colour}`, "aria-expanded": !!node.isOpen },
      this.columns.map(({ key }) => h("div", { class: key === "drift" ? `drift ${shade(sums.drift)}` : key, role: "gridcell" }, cells[key])));
  }

  about(row, depth) {
    const links = (ids) => [
      ...ids.slice(0, OPEN).map((id) => {
        const { kind, name, module } = this.rows[id];
        return h("button", { onclick: () => this.reveal(id) }, kind === "op" ? `%${id} ${name}` : [module, name].filter(Boolean).join("."));
      }),
      ids.length > OPEN && `and ${ids.length - OPEN} more`,
    ].filter(Boolean);
    const chips = (cell) => h("div", { class: "chips", style: `--columns:${DATA.mesh[1]}` },
      Array.from({ length: CHIPS }, (_, chip) => h("div", { class: cell(chip)[1] }, h("small", {}, `chip ${chip}`), cell(chip)[0])));
    const isOp = row.kind === "op";
    const bytes = row.bytes && size(row.bytes) + (CHIPS > 1 ? " on each chip" : "");
    const facts = [
      [isOp ? `Op %${row.id}` : "Source", row.place],
      [isOp ? "Gives" : `${row.kind[0].toUpperCase()}${row.kind.slice(1)}`, [row.type, row.layout, bytes].filter(Boolean).join(" · ")],
      ["On the host", row.host],
      ["Estimate", row.cost && estimate(row.cost)],
      ["Takes", links(row.takes)],
      ["Used by", links(row.users)],
      ...row.cuts.map(([name, shape, boxes]) => ["Chips hold",
        new Set(boxes).size > 1 ? [`of ${name}, ${shape}:`, chips((chip) => [boxes[chip]])] : `all of ${name}, ${shape}, each`]),
      ["Error", CHIPS > 1 && row.errors.length && [chips((chip) => [drift(row.errors[chip]), shade(row.errors[chip])])]],
    ].filter(([, value]) => value?.length);
    return h("div", { class: "about", role: "row", style: `--depth:${depth}` },
      h("dl", { role: "gridcell" }, facts.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])));
  }

  toggle(node) {
    if (node.action) {
      const position = this.visible.indexOf(node);
      node.action();
      this.draw();
      return this.point(this.visible[position], true);
    }
    node.isOpen = !node.isOpen;
    this.draw(node);
  }

  press(event) {
    const node = this.visible.find(({ element }) => element === event.target);
    if (!node || event.altKey || event.ctrlKey || event.metaKey) return;
    const at = this.visible.indexOf(node);
    const go = (other) => other !== this.root && this.point(other, true);
    const action = {
      ArrowDown: () => go(this.visible[at + 1]),
      ArrowUp: () => go(this.visible[at - 1]),
      ArrowRight: () => (node.isOpen ? go(this.visible[at + 1]) : this.toggle(node)),
      ArrowLeft: () => (node.isOpen ? this.toggle(node) : go(node.parent)),
      Home: () => go(this.visible[0]),
      End: () => go(this.visible.at(-1)),
      Enter: () => this.toggle(node),
      " ": () => this.toggle(node),
    }[event.key];
    if (action) event.preventDefault(), action();
  }

  reveal(id) {
    const find = (node) => (node.row?.id === id ? node : node.children?.map(find).find(Boolean));
    if (!find(this.root)) (this.search.value = ""), this.build();
    const found = find(this.root);
    for (let node = found; node.parent; node = node.parent) {
      const { parent } = node;
      const position = this.sorted(parent.children).indexOf(node);
      if (position < (parent.from ?? 0) || position >= parent.shown)
        Object.assign(parent, { from: Math.max(position - PAGE / 2, 0), shown: position + PAGE / 2 });
      node.isOpen = true;
    }
    this.draw(found);
    found.element.scrollIntoView({ block: "center" });
  }
}

function estimate([bound, seconds, low, high, compute, dram, links, overhead, host]) {
  const shares = Object.entries({ dram, compute, links, overhead }).filter(([, part]) => part);
  return [
    seconds && `${time(seconds)} (${time(low)} to ${time(high)}), bound by ${BOUNDS[bound]}`,
    shares.map(([key, part]) => `${BOUNDS[key]} ${time(part)}`).join(", "),
    host && `roughly ${time(host)} on the host`,
  ].filter(Boolean).join(" · ");
}

// A line across the charts, which says what op is under it, and leads to that op in the tree.
function follow(charts, program, tree) {
  const ops = program.activations.length;
  const cursor = h("div", { class: "cursor", hidden: "" });
  const tip = h("div", { class: "tip", hidden: "", role: "status" });
  let at = program.activations.reduce((best, bytes, i, all) => (bytes > all[best] ? i : best), 0);
  const show = (position) => {
    const row = tree.rows[(at = Math.max(Math.min(position, ops - 1), 0))];
    const { live, drift: error } = row.sums;
    tip.replaceChildren(h("b", {}, `%${at} ${row.name}`), h("p", { class: "aside" }, row.module || row.place),
      h("p", {}, `${size(live)} of activations, ${size(program.held + live)} in all`),
      error >= 0 ? h("p", {}, `error ${drift(error)}`) : "");
    cursor.hidden = tip.hidden = false;
    const [width, x] = [charts.clientWidth, (charts.clientWidth * (at + 0.5)) / ops];
    cursor.style.left = `${x}px`;
    tip.style.left = `${Math.max(x < width / 2 ? Math.min(x + 12, width - tip.offsetWidth) : x - 12 - tip.offsetWidth, 0)}px`;
  };
  const under = (event) => show(Math.floor((ops * (event.clientX - charts.getBoundingClientRect().left)) / charts.clientWidth));
  charts.append(cursor, tip);
  charts.onpointermove = under;
  charts.onfocus = () => show(at);
  charts.onpointerleave = charts.onblur = () => (cursor.hidden = tip.hidden = true);
  charts.onclick = (event) => (under(event), tree.reveal(at));
  charts.onkeydown = (event) => {
    const leap = Math.ceil(ops / 20);
    const step = { ArrowLeft: -1, ArrowRight: 1, PageUp: -leap, PageDown: leap, Home: -ops, End: ops }[event.key];
    if (step) event.preventDefault(), show(at + step);
    else if (event.key === "Enter") event.preventDefault(), tree.reveal(at);
  };
}

const sections = [...document.querySelectorAll(".program")];
const tabs = [...document.querySelectorAll("[role=tab]")];
const trees = [];

// A program's tree is built when it is first looked at.
function open(index) {
  sections.forEach((section, i) => (section.hidden = i !== index));
  tabs.forEach((tab, i) => (tab.setAttribute("aria-selected", i === index), (tab.tabIndex = i === index ? 0 : -1)));
  if (!trees[index]) {
    const [section, program] = [sections[index], DATA.programs[index]];
    trees[index] = new Tree(section.querySelector(".tree"), decode(program));
    for (const charts of section.querySelectorAll(".charts")) follow(charts, program, trees[index]);
  }
  return trees[index];
}

tabs.forEach((tab, i) => {
  tab.parentElement.hidden = tabs.length < 2;
  tab.onclick = () => open(i);
  tab.onkeydown = ({ key }) => {
    const next = (i + { ArrowLeft: tabs.length - 1, ArrowRight: 1 }[key]) % tabs.length;
    if (next >= 0) open(next), tabs[next].focus();
  };
});

for (const link of document.querySelectorAll("a[data-program]")) {
  link.onclick = (event) => {
    const tree = open(+link.dataset.program);
    // Of the ops at that place, the one that adds most to the error of what it takes.
    const gain = ({ sums, takes }) => sums.drift - Math.max(0, ...takes.map((id) => tree.rows[id].sums.drift));
    const [culprit] = tree.rows.filter((row) => row.culprit).sort((a, b) => gain(b) - gain(a));
    if (culprit) event.preventDefault(), tree.reveal(culprit.id);
  };
}

if (sections.length) open(Math.max(sections.findIndex((section) => "first" in section.dataset), 0));
