// The filters, which live in the address so that a view can be shared; the keys; the theme.

const CONTROLS = ["search", "cluster", "kustomization", "action"];
const THEME = "ci-bot-theme";
const statesOf = new Map(report.grid);
const changeList = new ChangeList();
const grid = new Grid((cluster, kustomization) => {
  const same = byId("cluster").value === cluster && byId("kustomization").value === kustomization;
  byId("cluster").value = same ? "" : cluster;
  byId("kustomization").value = same ? "" : kustomization;
  applyFilters();
});

/** `Deployment/web` also finds `Deployment shop/web`, as it does in a command. */
function pattern(word) {
  const literal = word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return new RegExp(literal.replace(/(?<=.)\//, "[ /](?:[\\w.-]+/)?"));
}

/** A change as the chosen cluster has it, where the lines around the edit differ between them. */
function onCluster(cluster, change) {
  const own = change.variants.find(({ group }) => report.groups[group].clusters.includes(cluster));
  return own ?? change;
}

/** Shows the first of a finding's wordings, unless the chosen cluster has its own. */
function chooseWording(cluster, wordings) {
  const [common, ...others] = wordings.children;
  const own = others.find(({ dataset }) => JSON.parse(dataset.only).includes(cluster)) ?? common;
  for (const each of wordings.children) each.hidden = each !== own;
}

/** Whether something passes. What names no cluster or no Kustomization is about all of them. */
function passes(filter, clusters, kustomizations, text) {
  const among = (wanted, names) => !wanted || !names.length || names.includes(wanted);
  return (
    among(filter.cluster, clusters) &&
    among(filter.kustomization, kustomizations) &&
    filter.patterns.every((each) => each.test(text()) || clusters.some((name) => each.test(name.toLowerCase())))
  );
}

function changePasses(filter, change) {
  const { object, kustomization, release, action, group, variants } = change;
  const diffs = () => [change, ...variants].map(({ diff }) => diff);
  const text = () => (change.text ??= [object, kustomization, release, ...diffs()].join("\n").toLowerCase());
  // A change names its Kustomization on its first cluster. Another may not have one of that name.
  const elsewhere = filter.cluster && !statesOf.get(kustomization)?.[filter.cluster];
  return (
    (!filter.action || filter.action === action) &&
    passes(filter, report.groups[group].clusters, elsewhere ? [] : [kustomization], text)
  );
}

function filterSection(filter, section) {
  const items = [...section.querySelectorAll("[data-clusters]")];
  for (const item of items) {
    const { clusters, kustomizations = "[]" } = item.dataset;
    const text = () => item.textContent.toLowerCase();
    item.hidden = !passes(filter, JSON.parse(clusters), JSON.parse(kustomizations), text);
  }
  const shown = items.filter((item) => !item.hidden).length;
  section.querySelector(".count").textContent = share(shown, items.length);
  section.classList.toggle("empty", !shown);
}

function applyFilters() {
  const chosen = CONTROLS.map((id) => [id, byId(id).value]).filter(([, value]) => value);
  const words = byId("search").value.toLowerCase().match(/\S+/g) ?? [];
  const filter = { ...Object.fromEntries(chosen), patterns: words.map(pattern) };
  for (const section of document.querySelectorAll(".filtered")) filterSection(filter, section);
  const cluster = filter.cluster ?? report.clusters.find((name) => words.includes(name.toLowerCase()));
  for (const wordings of document.querySelectorAll(".wordings")) chooseWording(cluster, wordings);
  const changes = report.changes.map((change) => onCluster(cluster, change));
  changeList.show(changes.filter((change) => changePasses(filter, change)));
  document.body.classList.toggle("searching", words.length > 0);
  grid.mark(filter);
  byId("clear").disabled = !chosen.length;
  if (!chosen.length && linkedRule()) return;
  try {
    history.replaceState(null, "", `#${new URLSearchParams(chosen)}`);
  } catch {
    // A sandboxed preview may not change its address. The filters work without that.
  }
}

const linkedRule = () => location.hash.startsWith("#rule-") && byId(location.hash.slice(1));

function setFilters(values) {
  for (const id of CONTROLS) {
    byId(id).value = values.get(id) ?? "";
    if (byId(id).selectedIndex < 0) byId(id).value = "";
  }
  applyFilters();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const typing = event.target.matches("#search, select");
  if (event.key === "Escape") setFilters(new Map());
  else if (event.key === "Enter" && event.target.id === "search") changeList.step(1);
  else if (typing) return;
  else if (event.key === "/") byId("search").focus();
  else if (event.key === "j") changeList.step(1);
  else if (event.key === "k") changeList.step(-1);
  else return;
  event.preventDefault();
}

function offerThemes() {
  const root = document.documentElement;
  const isDark = () =>
    root.className ? root.className === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  const label = () => (byId("theme").textContent = isDark() ? "Light" : "Dark");
  byId("theme").onclick = () => {
    root.className = isDark() ? "light" : "dark";
    withStorage((storage) => storage.setItem(THEME, root.className));
    label();
  };
  withStorage((storage) => (root.className = storage.getItem(THEME) ?? ""));
  label();
}

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // A sandboxed preview has none, and forgets the theme.
  }
}

function offerFilters() {
  const owners = [...report.grid.map(([name]) => name), ...report.changes.map((c) => c.kustomization)];
  for (const name of report.clusters) byId("cluster").add(new Option(name, name));
  for (const name of [...new Set(owners)].filter(Boolean).sort()) {
    byId("kustomization").add(new Option(name, name));
  }
  for (const [action, words] of Object.entries(ACTIONS)) {
    const total = report.changes.filter((change) => change.action === action).length;
    if (total) byId("action").add(new Option(`${words} (${number(total)})`, action));
  }
  for (const id of CONTROLS) byId(id).oninput = applyFilters;
  byId("clear").onclick = () => setFilters(new Map());
  const fromTheAddress = () => setFilters(new URLSearchParams(location.hash.slice(1)));
  onhashchange = () => linkedRule() || fromTheAddress();
  fromTheAddress();
}

offerThemes();
offerFilters();
document.onkeydown = onKey;
for (const id of ["filters", "theme", "keys"]) byId(id).hidden = false;
// The browser went there before the grid and the diffs were drawn above it.
if (linkedRule()) linkedRule().scrollIntoView();
