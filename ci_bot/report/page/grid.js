// The grid: a row for each Kustomization, a column for each cluster, and one stop for the Tab key.

const STATES = { failed: "✕", changed: "●", "not-checked": "?", unchanged: "·" };
const ROOMY_UP_TO = 12; // clusters
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

class Grid {
  /** `pick` is called with the cluster and the Kustomization of a cell or a heading. */
  constructor(pick) {
    this.table = byId("grid");
    this.roomy = report.clusters.length <= ROOMY_UP_TO;
    const rank = (states) =>
      Object.keys(STATES).findIndex((state) => Object.values(states).includes(state));
    this.rows = report.grid
      .map(([name, states]) => ({ name, states: new Map(Object.entries(states)), rank: rank(states) }))
      .sort((a, b) => a.rank - b.rank);
    this.eventful = this.rows.filter((row) => row.rank < Object.keys(STATES).indexOf("unchanged"));

    const quiet = this.rows.length - this.eventful.length;
    byId("overview").hidden = !this.rows.length;
    byId("unchanged-label").hidden = !quiet;
    byId("unchanged-label").lastChild.textContent = `Show ${number(quiet)} unchanged`;
    byId("unchanged").checked = this.rows.length <= 8;
    byId("unchanged").onchange = () => this.draw();
    this.table.className = this.roomy ? "roomy" : "dense";
    this.table.onclick = ({ target }) => {
      const cell = target.closest("td, th");
      if (!cell) return;
      this.focus(cell);
      pick(cell.cluster, cell.kustomization);
    };
    this.table.onkeydown = (event) => this.onKey(event);
    this.draw();
  }

  draw() {
    const cell = (tag, cluster, kustomization, properties, text) =>
      element(tag, { cluster, kustomization, tabIndex: -1, ...properties }, span("", text));
    const rows = (byId("unchanged").checked ? this.rows : this.eventful).map(({ name, states }) => {
      const counts = this.roomy ? changesByCluster(name) : new Map();
      const cells = report.clusters.map((cluster) => {
        const state = states.get(cluster);
        const title = `${name} on ${cluster}: ${state?.replace("-", " ") ?? "absent"}`;
        const sign = (state === "changed" && counts.get(cluster)) || (STATES[state] ?? "");
        const made = cell("td", cluster, name, { className: state ?? "", title, ariaLabel: title }, sign);
        if (state) made.firstChild.dataset.cluster = cluster;
        return made;
      });
      return element("tr", {}, cell("th", "", name, { scope: "row", title: name }, name), ...cells);
    });
    const names = report.clusters.map((name) => cell("th", name, "", { scope: "col" }, name));
    const corner = cell("th", "", "", { tabIndex: 0, ariaLabel: "Everything" }, "");
    this.table.replaceChildren(
      element("thead", {}, element("tr", {}, corner, ...names)),
      element("tbody", {}, ...rows),
    );
    this.table.parentElement.hidden = !rows.length;
    if (this.filter) this.mark(this.filter);
  }

  mark(filter) {
    this.filter = filter;
    for (const cell of this.table.querySelectorAll("[aria-selected]")) cell.ariaSelected = null;
    if (!filter.cluster && !filter.kustomization) return;
    for (const cell of this.table.querySelectorAll("td, th")) {
      const matches = ["cluster", "kustomization"].filter((key) => cell[key] && cell[key] === filter[key]);
      if (matches.length === (cell.tagName === "TH" ? 1 : 2)) cell.ariaSelected = "true";
    }
  }

  focus(cell) {
    this.table.querySelector('[tabindex="0"]').tabIndex = -1;
    cell.tabIndex = 0;
    cell.focus();
  }

  onKey(event) {
    const cell = event.target;
    if (event.key === "Enter" || event.key === " ") {
      cell.click();
    } else if (event.key in MOVES && !event.altKey && !event.metaKey) {
      const [down, right] = MOVES[event.key];
      const row = this.table.rows[cell.parentElement.rowIndex + down];
      this.focus(row?.cells[cell.cellIndex + right] ?? cell);
    } else {
      return;
    }
    event.preventDefault();
  }
}

function changesByCluster(kustomization) {
  const counts = new Map();
  for (const change of report.changes) {
    if (change.kustomization !== kustomization) continue;
    for (const cluster of report.groups[change.group].clusters) {
      counts.set(cluster, (counts.get(cluster) ?? 0) + 1);
    }
  }
  return counts;
}
