// The farm's page. All that comes from the farm is put in text nodes, never parsed as markup.

const POLL_MS = 2000;
const PATIENCE_MS = 30000;
const LATEST_JOBS = 8;
const MOST_NAMED_WORKERS = 20;
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)/g;

const $ = (id) => document.getElementById(id);
let farm = null; // the latest status and history
let invitation = null; // the join string that was just made

// Building elements

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name === "style") {
      // The policy forbids the style attribute, but not these.
      for (const [property, setting] of Object.entries(value)) node.style.setProperty(property, setting);
    } else if (value != null) {
      node.setAttribute(name, value);
    }
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const empty = (text) => el("p", { class: "empty" }, text);
const badge = (state) => el("span", { class: `badge ${state}` }, state.replace("-", " "));

// Changes only what differs, so that a refresh keeps the focus, a selection and a tooltip.
function morph(parent, wanted) {
  const present = [...parent.childNodes];
  present.slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, i) => {
    const old = present[i];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.cloneNode().isEqualNode(node.cloneNode())) morph(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
}

const show = (id, ...children) => morph($(id), [...el("div", null, ...children).childNodes]);

// Each column is its heading, its class and a function that gives a row's cell.
function table(columns, rows, ifNone) {
  if (!rows.length) return empty(ifNone);
  const cells = (row) => columns.map(([, kind, cell]) => el("td", { class: kind }, cell(row)));
  return el("table", null,
    el("thead", null, el("tr", null, columns.map(([name, kind]) => el("th", { class: kind }, name)))),
    el("tbody", null, rows.map((row) => el("tr", null, cells(row)))));
}

// Figures

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const number = (value) => numbers.format(value);
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (part, whole) => `${whole ? (100 * part) / whole : 0}%`;
const sum = (items, value = (item) => item) => items.reduce((total, item) => total + value(item), 0);
const byName = new Intl.Collator("en", { numeric: true }).compare;

function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 100000) return `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(ms / 60000)} min ${Math.floor(ms / 1000) % 60} s`;
}

function ago(ms) {
  const seconds = Math.max(0, Math.floor((farm.now_ms - ms) / 1000));
  if (seconds < 60) return `${seconds} s ago`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ago`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h ago` : `${Math.floor(seconds / 86400)} days ago`;
}

function matching(items, filter, words) {
  const terms = $(filter).value.toLowerCase().split(/\s+/);
  return items.filter((item) => {
    const text = words(item).flat().join(" ").toLowerCase();
    return terms.every((term) => text.includes(term));
  });
}

// The overview

const tile = (title, value, note) =>
  el("div", { class: "card tile" }, el("span", null, title), el("b", null, value), el("span", null, note));

function drawTiles({ workers, hour, jobs, queued }) {
  const slots = sum(workers, (w) => w.slots), busy = sum(workers, (w) => w.busy);
  const gpus = workers.flatMap((w) => w.gpus), ailing = workers.filter((w) => w.state !== "ready");
  const hitRate = (steps) => {
    const reused = sum(hour.reused.slice(-steps)), stages = reused + sum(hour.run.slice(-steps));
    return stages ? `${Math.round((100 * reused) / stages)}%` : null;
  };
  const ofHour = hitRate(hour.run.length), ofMinute = hitRate(60000 / hour.step_ms);
  show("tiles",
    tile("Workers", number(workers.length),
      ailing.length ? `${ailing.length} not ready` : workers.length ? "all ready" : "none has joined"),
    tile("Busy slots", number(busy), `of ${count(slots, "slot")}`),
    tile("Busy GPUs", number(sum(workers, (w) => w.busy_gpus)), `of ${count(gpus.length, "GPU")}`),
    tile("Queued stages", number(queued), count(jobs, "open job")),
    tile("Hit rate, last hour", ofHour ?? "–", ofMinute ? `${ofMinute} just now` : "no stage just now"),
    tile("Jobs", number(sum(hour.jobs)), "in the last hour"));
}

// The next even figure, so that the scale's middle is a whole number too.
function roundUp(value) {
  const unit = 10 ** Math.max(0, Math.floor(Math.log10(value || 1)));
  return [2, 4, 6, 8, 10].map((factor) => factor * unit).find((top) => top >= value);
}

// `layers` are stacked. Each is a name, a class and a value or null for each step. `limit` is a line.
function chart(title, layers, limit) {
  const { step_ms, last_step_began_ms, slots } = farm.hour;
  // A server that started of late has less than an hour to show.
  const known = slots.length - slots.findIndex((value) => value != null);
  const minutes = [5, 10, 20, 40].find((span) => span * 60000 >= known * step_ms) ?? 60;
  const first = slots.length - (minutes * 60000) / step_ms;
  const steps = [...slots.keys()].slice(first), all = limit ? [...layers, limit] : layers;
  const height = (i, n) => sum(layers.slice(0, n), ([, , values]) => values[i] ?? 0);
  const top = roundUp(Math.max(...steps.map((i) => height(i, layers.length)), ...(limit?.[2] ?? [])));
  const y = (value) => (100 - (100 * value) / top).toFixed(2);
  const area = (n) => steps.filter((i) => layers[n][2][i])
    .map((i) => `M${i} ${y(height(i, n))}V${y(height(i, n + 1))}h1V${y(height(i, n))}z`).join("");
  const line = (values) => values.map((value, i) =>
    value == null ? "" : `${values[i - 1] == null ? `M${i} ` : "V"}${y(value)}h1`).join("");
  const tip = (i) => [
    new Date(last_step_began_ms - (slots.length - 1 - i) * step_ms).toLocaleTimeString(),
    ...all.map(([name, , values]) => `${name}: ${values[i] == null ? "not known" : number(values[i])}`),
  ].join("\n");
  return el("section", { class: "card" },
    el("div", { class: "heading" }, el("h2", null, title),
      el("span", { class: "legend" }, all.map(([name, kind]) => el("span", { class: kind }, name)))),
    el("div", { class: "chart" },
      el("div", { class: "scale" }, [top, top / 2, 0].map((value) => el("span", null, number(value)))),
      svg("svg", { viewBox: `${first} 0 ${steps.length} 100`, preserveAspectRatio: "none", role: "img",
                   "aria-label": `${title} over the last ${minutes} minutes` },
        [0, 50, 100].map((at) => svg("line", { x1: first, x2: slots.length, y1: at, y2: at })),
        layers.map(([, kind], n) => svg("path", { class: kind, d: area(n) })),
        limit && svg("path", { class: "limit", d: line(limit[2]) }),
        steps.map((i) => svg("rect", { class: "column", x: i, width: 1, height: 100 }, svg("title", null, tip(i))))),
      el("div", { class: "axis" }, [`${minutes} min ago`, "now"].map((text) => el("span", null, text)))));
}

function drawCharts({ hour }) {
  show("charts",
    chart("Slots", [["busy", "ran", hour.busy]], ["all", "limit", hour.slots]),
    hour.gpus.some(Boolean) && chart("GPUs", [["busy", "ran", hour.busy_gpus]], ["all", "limit", hour.gpus]),
    chart("Queue", [["peak", "queue", hour.queued]]),
    chart("Stages", [["reused", "reused", hour.reused], ["run", "ran", hour.run]]));
}

const load = (busy, all) => [
  el("i", { class: "meter", style: { "--share": percent(busy, all) } }),
  `${number(busy)} of ${number(all)}`,
];

function drawWorkerMap({ workers }) {
  const cell = (w) => el("i", {
    class: w.state === "ready" ? null : "ailing",
    style: { "--share": percent(w.busy, w.slots) },
    title: `${w.name}\n${w.busy} of ${count(w.slots, "slot")} and ${w.busy_gpus} of ${count(w.gpus.length, "GPU")} busy\n${w.state}`,
  });
  const named = (w) => el("div", null,
    el("div", { title: w.name }, w.name, " ", w.state !== "ready" && badge(w.state)),
    el("div", { class: "dim" }, load(w.busy, w.slots), w.gpus.length > 0 && ` · ${count(w.gpus.length, "GPU")}`));
  if (!workers.length) show("worker-map", empty("Workers appear here as they join."));
  else if (workers.length <= MOST_NAMED_WORKERS) show("worker-map", el("div", { class: "few" }, workers.map(named)));
  else show("worker-map", el("div", { class: "map" }, workers.map(cell)),
    el("p", { class: "dim note" }, "Each square is a worker, filled as far as its slots are busy. Those with a frame are not ready."));
}

const NO_JOBS = "Your team's jobs appear here as they end.";
const filesOf = (job) => job.files || "(no name)";
const JOB_COLUMNS = [
  ["File", "wide", (job) => el("a", { href: `#job/${job.key}`, title: job.files }, filesOf(job))],
  ["Result", null, (job) => badge(job.end)],
  ["User", "short", (job) => job.user],
  ["Run", "figure", (job) => job.run],
  ["Reused", "figure", (job) => job.reused],
  ["Time", "figure", (job) => duration(job.ms)],
  ["Ended", "figure dim", (job) => ago(job.ended_ms)],
];

function drawOverview() {
  $("no-workers").hidden = farm.workers.length > 0;
  drawTiles(farm);
  drawCharts(farm);
  drawWorkerMap(farm);
  show("latest-jobs", table(JOB_COLUMNS, farm.recent.slice(0, LATEST_JOBS), NO_JOBS));
}

// Workers and jobs

// Compile stages wait for a processor type, and the others for a kind of GPU.
function kindsOf({ workers, queues }) {
  const kinds = new Map();
  const kind = (processor, gpu) => {
    const name = gpu || processor, key = `${gpu ? "gpu" : "cpu"} ${name}`;
    if (!kinds.has(key)) kinds.set(key, { key, name, unit: gpu ? "GPU" : "slot", workers: 0, units: 0, queued: 0 });
    return kinds.get(key);
  };
  for (const worker of workers) {
    kind(worker.processor).workers++;
    kind(worker.processor).units += worker.slots;
    for (const gpu of new Set(worker.gpus)) kind("", gpu).workers++;
    for (const gpu of worker.gpus) kind("", gpu).units++;
  }
  for (const queue of queues) kind(queue.processor, queue.gpu).queued += queue.queued;
  return [...kinds.values()].sort((a, b) => byName(a.key, b.key));
}

const shareOf = (some, all) => (some.length === all.length ? number(all.length) : `${some.length} of ${all.length}`);
const whole = (text) => el("span", { title: text }, text);
const gib = (bytes) => number(bytes / 2 ** 30);

function drawWorkers() {
  const none = ["No worker has joined. ", el("a", { href: "#join" }, "Add one")];
  const chosen = matching(farm.workers, "worker-filter", (w) => [w.name, w.state, w.processor, w.gpus, w.toolchains]);
  $("kinds").parentElement.hidden = !farm.workers.length && !farm.queued;
  show("kinds", table([
    ["Processor or GPU", "wide", (kind) => kind.name],
    ["Workers", "figure", (kind) => number(kind.workers)],
    ["Capacity", "figure", (kind) => count(kind.units, kind.unit)],
    ["Queued stages", "figure", (kind) => number(kind.queued)],
  ], kindsOf(farm)));
  show("worker-count", shareOf(chosen, farm.workers));
  show("worker-list", table([
    ["Name", "short", (w) => whole(w.name)],
    ["State", null, (w) => badge(w.state)],
    ["Busy slots", null, (w) => load(w.busy, w.slots)],
    ["Memory", "figure", (w) => `${gib(w.memory_in_use)} of ${gib(w.memory)} GiB`],
    ["Processor", null, (w) => w.processor],
    ["Busy GPUs", null, (w) => (w.gpus.length ? `${w.busy_gpus} of ${w.gpus.length}` : "–")],
    ["GPU", "short", (w) => whole([...new Set(w.gpus)].join(", ") || "–")],
    ["Own toolchains", "short dim", (w) => whole(w.toolchains.join(", ") || "–")],
  ], chosen, farm.workers.length ? "No worker matches." : none));
}

function drawJobs() {
  const chosen = matching(farm.recent, "job-filter", (job) => [job.files, job.user, job.end.replace("-", " "), job.id]);
  show("job-count", shareOf(chosen, farm.recent));
  show("job-list", table(JOB_COLUMNS, chosen, farm.recent.length ? "No job matches." : NO_JOBS));
}

// One job

function lane(stage, ms) {
  const bar = (kind, from, to) => el("i", {
    class: kind, title: `${kind}: ${duration(to - from)}`,
    style: { left: percent(from, ms), width: percent(to - from, ms) },
  });
  return el("div", null,
    stage.taken_ms > stage.asked_ms && bar("queue", stage.asked_ms, stage.taken_ms),
    stage.began_ms > stage.taken_ms && bar("set-up", stage.taken_ms, stage.began_ms),
    bar(stage.result, stage.began_ms, stage.ended_ms));
}

function drawJob(job) {
  const fact = (name, value) => el("div", null, el("dt", null, name), el("dd", null, value));
  const span = Math.max(job.ms, 10);
  const axis = el("div", { class: "axis" }, ["0", duration(span / 2), duration(span)].map((text) => el("span", null, text)));
  show("job-head",
    el("h1", null, filesOf(job)),
    el("dl", null, fact("Result", badge(job.end)), fact("Time", duration(job.ms)),
      fact("Stages", `${job.run} run, ${job.reused} reused`), fact("User", job.user),
      fact("Ended", new Date(job.ended_ms).toLocaleString()), fact("Job id", el("code", null, job.id))),
    el("p", { class: "bad" }, job.fault || null),
    job.is_cut && el("p", { class: "dim" }, "Only the first of this job's stages and messages were kept."));
  show("timeline", table([
    ["Stage", "short", (stage) => [stage.tool, " ", el("span", { class: "dim" }, stage.target)]],
    ["Result", null, (stage) => badge(stage.result)],
    [axis, "lane", (stage) => lane(stage, span)],
    ["Run", "figure", (stage) => (stage.result === "reused" ? "" : duration(stage.ended_ms - stage.began_ms))],
    ["Worker", "short dim", (stage) => (stage.result === "reused" ? "" : whole(stage.worker))],
  ], job.stages, "No stage was begun."));
  show("messages", job.messages ? el("pre", { tabindex: 0 }, job.messages.replace(TERMINAL_CODES, ""))
                                : empty("The tools printed nothing."));
}

function drawResources({ kernels, left_out }) {
  const figure = (key) => (kernel) => (kernel[key] == null ? "–" : number(kernel[key]));
  const spills = kernels.some((kernel) => kernel.spill_store_bytes != null);
  show("resources",
    table([
      ["Kernel", "wraps", (kernel) => el("div", { class: "code" }, kernel.name)],
      ["Target", null, (kernel) => kernel.arch],
      ["Registers", "figure", figure("registers")],
      ["Shared bytes", "figure", figure("shared_bytes")],
      ["Stack bytes", "figure", figure("stack_bytes")],
      ...(spills ? [["Spilled bytes", "figure", figure("spill_store_bytes")]] : []),
      ["Occupancy", "figure", (kernel) => (kernel.occupancy_percent == null ? "–" : `${number(kernel.occupancy_percent)}%`)],
      ["At block size", "figure", figure("block_size")],
      ["Limited by", null, (kernel) => kernel.limiter ?? "–"],
    ], kernels, "This job's stages gave no kernel's machine code."),
    left_out > 0 && el("p", { class: "dim" }, `rnvcc report also shows the other ${number(left_out)}.`));
}

// A job does not change, so it is fetched once. An answer for a job that was left is dropped.
async function openJob(key) {
  const place = location.hash, isShown = () => location.hash === place;
  let failed = "job-head";
  $("job-parts").hidden = true;
  show("job-head", empty("Loading…"));
  show("resources", empty("Reading the machine code…"));
  try {
    const job = await ask(`v1/history/jobs/${encodeURIComponent(key)}`);
    if (!isShown()) return;
    drawJob(job);
    $("job-parts").hidden = false;
    failed = "resources";
    const report = await ask(`v1/history/reports/${job.key}`);
    if (isShown()) drawResources(report);
  } catch (error) {
    if (isShown()) show(failed, empty(error.message));
  }
}

// Joining

const quoted = (word) => (/^[\w.,:/@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const step = (text, command) => [
  el("p", null, text),
  el("div", { class: "command" }, el("pre", null, command), el("button", { type: "button", class: "copy" }, "Copy")),
];

function drawJoin() {
  const role = $("role").value, { team, role: ownRole } = farm.token;
  const name = quoted($("name").value.trim() || "NAME"), join = quoted(invitation ?? "JOIN_STRING");
  const create = `rnvcc-server token create --data DIR --role ${role} --name ${name}`;
  const use = role === "client" ? `echo ${join} | rnvcc login` : `RNVCC_JOIN=${join} rnvcc-worker --data ~/rnvcc-worker`;
  $("mint").hidden = ownRole !== "admin";
  if (invitation) {
    const note = role === "client" ? "" : ` This worker will serve only team ${team}.`;
    show("steps", step(`Run this on the new ${role}. The farm cannot show it again.${note}`, use));
    return;
  }
  const scope = role === "client" ? `for team ${team}` : "that serves every team";
  show("steps",
    step(`${ownRole === "admin" ? "Or make" : "An admin can make a join string here. Or make"} one ${scope} on the server, whose data folder is DIR:`,
      role === "client" ? `${create} --team ${team}` : create),
    step(`Then, on the new ${role}:`, use));
}

async function invite(event) {
  event.preventDefault();
  if ($("mint").hidden) return;
  $("mint").disabled = true;
  try {
    invitation = (await ask("v1/tokens", { role: $("role").value, name: $("name").value })).join;
    show("invite-refusal");
    drawJoin();
  } catch (error) {
    show("invite-refusal", error.message);
  }
  $("mint").disabled = false;
}

async function copy({ target }) {
  if (!target.matches(".copy")) return;
  getSelection().selectAllChildren(target.previousSibling);
  await navigator.clipboard.writeText(target.previousSibling.textContent);
  target.textContent = "Copied";
}

// The farm, and moving between views

async function ask(path, body) {
  const reply = await fetch(path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: { Authorization: `Bearer ${sessionStorage.getItem("secret")}` },
    cache: "no-store",
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => null);
  const answer = await reply?.json().catch(() => null);
  if (reply?.ok && answer) return answer;
  const text = answer?.error?.message ?? "the server does not answer";
  throw Object.assign(new Error(`${text[0].toUpperCase()}${text.slice(1)}.`), { status: reply?.status });
}

const VIEWS = new Map([
  ["overview", drawOverview], ["workers", drawWorkers], ["jobs", drawJobs], ["join", drawJoin], ["job", () => {}],
]);

function place() {
  const [view, key = ""] = location.hash.slice(1).split("/");
  return { view: VIEWS.has(view) ? view : "overview", key };
}

function draw() {
  const view = farm ? place().view : "sign-in";
  for (const node of document.querySelectorAll("main > .view")) node.hidden = node.id !== `view-${view}`;
  for (const tab of $("tabs").children) tab.ariaCurrent = tab.hash === `#${view === "job" ? "jobs" : view}` ? "page" : null;
  $("tabs").hidden = $("account").hidden = !farm;
  if (!farm) return;
  show("who", `${farm.token.name} · team ${farm.token.team}`);
  VIEWS.get(view)();
}

function navigate() {
  invitation = null;
  draw();
  if (!farm) $("secret").focus();
  else if (place().view === "job") openJob(place().key);
}

function setTrouble(text) {
  show("trouble", text);
  $("trouble").hidden = !text;
  document.body.classList.toggle("stale", Boolean(text && farm));
}

function signOut(why) {
  sessionStorage.removeItem("secret");
  farm = null;
  for (const id of ["who", "tiles", "charts", "worker-map", "latest-jobs", "kinds", "worker-list", "job-list",
                    "job-head", "timeline", "messages", "resources", "steps"]) show(id);
  setTrouble(null);
  show("refusal", why);
  navigate();
}

async function refresh() {
  const secret = sessionStorage.getItem("secret");
  if (!secret) return;
  const answers = await Promise.all([ask("v1/status"), ask("v1/history")]).catch((error) => error);
  if (secret !== sessionStorage.getItem("secret")) return;
  if (answers.status === 401 || answers.status === 403) return signOut(answers.message);
  if (answers instanceof Error) return setTrouble(`${answers.message} Trying again…`);
  const isFirst = !farm;
  farm = Object.assign(...answers);
  farm.workers.sort((a, b) => byName(a.name, b.name));
  setTrouble(null);
  if (isFirst) navigate();
  else draw();
}

// As `rnvcc login` does, it takes a join string that was quoted or wrapped; or its secret alone.
function signIn(event) {
  event.preventDefault();
  const secret = $("secret").value.replace(/[\s"']/g, "").split(",").at(-1);
  $("secret").value = "";
  if (!/^[0-9a-f]{64}$/i.test(secret)) return signOut("That is no join string: one ends in 64 hexadecimal digits.");
  sessionStorage.setItem("secret", secret);
  show("refusal");
  refresh();
}

async function poll() {
  try {
    if (!document.hidden || !farm) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

$("sign-in").addEventListener("submit", signIn);
$("sign-out").addEventListener("click", () => signOut(null));
$("worker-filter").addEventListener("input", draw);
$("job-filter").addEventListener("input", draw);
$("invite").addEventListener("input", navigate);
$("invite").addEventListener("submit", invite);
$("steps").addEventListener("click", copy);
addEventListener("hashchange", navigate);
if (!sessionStorage.getItem("secret")) navigate();
poll();
