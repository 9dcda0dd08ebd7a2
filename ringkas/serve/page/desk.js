// The editor's desk. Events change `desk`, and `render` shows it.

import { request } from "./server.js";
import { direction, element, lengthOf, marked, tidy } from "./text.js";

const NAMES = { keyphrases: "Tags", title: "Headline", summary: "Summary" }; // In the page's order.
// The keys of an answer that are no fields.
const DETAILS = ["id", "language", "notes", "scores", "alternatives", "unsupported", "keyphrase_scores", "new_keyphrases"];
const HEADLINES = 4;
const LIKELY = 0.5; // From this confidence a tag starts out picked.
const INPUTS = ["article", "title", "limit", "token"];

const byId = (id) => document.getElementById(id);
const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);
const nameOf = (field) => (Object.hasOwn(NAMES, field) ? NAMES[field] : field.replaceAll("_", " "));

const emptyDesk = () => ({
  asked: null, // The text and title that the answers are for.
  replaced: false, // Most of the text has since been replaced at one stroke.
  answers: {}, // By field.
  failures: {}, // By field: why it has no answer.
  choices: {}, // By field: the editor's text, or the [tag, is picked] pairs that the editor has set.
  shownAnyway: [], // Fields whose model does not know the language.
  id: null, // Under which the article was saved.
});
let desk = emptyDesk();
let least = 0; // The confidence below which tags are left out.
let server = null; // What `/healthz` said.
let work = null; // The requests under way: their controller, and the fields still to come.
const parts = new Map(); // By field: its section, and a function that updates its editor.

// Whether the text is the one that was asked about, or an edit of it, and not the next article.
function isSameArticle() {
  const text = byId("article").value;
  if (!desk.asked || text === desk.asked.article) return Boolean(desk.asked);
  const runs = (each) => new Set(Array.from(each, (_, i) => each.slice(i, i + 8)));
  const [before, now] = [runs(desk.asked.article), runs(text)];
  const shared = [...before].filter((run) => now.has(run)).length;
  return !desk.replaced && 2 * shared >= Math.max(before.size, now.size);
}

// What is suggested, and what is chosen

function isForeign(field) {
  const known = server?.languages[field] ?? [];
  const language = desk.answers[field]?.language;
  return Boolean(language && known.length) && !known.includes(language) && !desk.shownAnyway.includes(field);
}

const answerOf = (field) => (isForeign(field) ? {} : desk.answers[field] ?? {});
const isList = (field) => field === "keyphrases" || Array.isArray(desk.answers[field]?.[field] ?? desk.choices[field]);

function textsOf(field) {
  const answer = answerOf(field);
  const only = { text: answer[field], unsupported: answer.unsupported?.[field] };
  return (answer.alternatives?.[field] ?? [only]).filter(({ text }) => text);
}

function tagsOf(field) {
  const answer = answerOf(field);
  const decided = new Map(desk.choices[field]);
  const suggested = (answer[field] ?? []).map((text, i) => {
    const score = field === "keyphrases" ? answer.keyphrase_scores?.[i] : undefined;
    const shown = decided.get(text) || !(score < least);
    const picked = decided.get(text) ?? (shown && !(score < LIKELY));
    return { text, score, shown, picked, note: answer.new_keyphrases?.includes(text) ? "new" : "" };
  });
  const own = [...decided].filter(([text]) => !answer[field]?.includes(text));
  return [...suggested, ...own.map(([text, picked]) => ({ text, picked, shown: true, note: "yours" }))];
}

function chosen(field) {
  if (isList(field)) return tagsOf(field).filter(({ picked }) => picked).map(({ text }) => text);
  const text = desk.choices[field] ?? textsOf(field)[0]?.text ?? "";
  return field === "title" ? tidy(text) : text.trim();
}

const asText = (field) => [chosen(field)].flat().join(", ");
const filledFields = () => [...parts.keys()].filter(asText);

function choose(field, choice) {
  desk.choices[field] = choice;
  byId("outcome").textContent = "";
  render();
}

// Showing it

// Leaves the rows alone if they are the same, so that the one with the focus keeps it.
function setRows(list, rows) {
  const content = rows.map((row) => row.innerHTML).join();
  if (list.content !== content) list.replaceChildren(...rows);
  list.content = content;
}

function listEditor(field, editor) {
  const [slider, added] = editor.querySelectorAll("input");
  const list = editor.querySelector(".options");
  const pick = (text, picked) => choose(field, [...new Map(desk.choices[field]).set(text, picked)]);
  slider.oninput = () => {
    least = slider.value / 100;
    byId("outcome").textContent = "";
    render();
  };
  editor.querySelector("form").onsubmit = (event) => {
    event.preventDefault();
    const typed = tidy(added.value);
    const known = tagsOf(field).find(({ text }) => text.toLowerCase() === typed.toLowerCase());
    if (typed) pick(known?.text ?? typed, true);
    added.value = "";
  };
  return () => {
    const tags = tagsOf(field);
    setRows(list, tags.map(({ text, score, note }) => {
      const box = element("input", { type: "checkbox", onchange: () => pick(text, box.checked) });
      const percent = element("small", {}, `${Math.round(100 * score)}%`);
      const confidence = score === undefined ? [] : [element("meter", { value: score, ariaHidden: true }), percent];
      return element("label", {}, box, marked(text, answerOf(field).language), element("small", {}, note), ...confidence);
    }));
    tags.forEach(({ shown, picked }, i) => {
      list.children[i].hidden = !shown;
      list.children[i].control.checked = picked;
    });
    slider.value = Math.round(100 * least);
    editor.querySelector("output").value = `${slider.value}%`;
    editor.querySelector(".least").hidden = tags.every(({ score }) => score === undefined);
  };
}

function textEditor(field, editor) {
  const [list, box, count] = editor.children;
  Object.assign(box, { rows: field === "title" ? 2 : 4, ariaLabel: `Your ${nameOf(field).toLowerCase()}` });
  box.oninput = () => choose(field, box.value);
  return () => {
    const texts = textsOf(field);
    const limit = field === "title" ? Number(byId("limit").value) : 0;
    const value = desk.choices[field] ?? texts[0]?.text ?? "";
    setRows(list, texts.map(({ text, unsupported }) => {
      const radio = element("input", { type: "radio", name: field, onchange: () => choose(field, text) });
      const { count, over } = lengthOf(text, limit);
      const size = element("small", { className: over ? "over" : "", title: "characters" }, count);
      return element("label", {}, radio, marked(text, answerOf(field).language, unsupported), size);
    }));
    texts.forEach(({ text }, i) => { list.children[i].control.checked = text === value; });
    // A lone suggestion is in the box already, unless it has been edited or has marks to show.
    list.hidden = texts.length === 1 && texts[0].text === value && !texts[0].unsupported?.length;
    if (box.value !== value) box.value = value;
    box.dir = direction(value);
    const { words, over } = lengthOf(value, limit);
    count.textContent = words;
    count.classList.toggle("over", over);
  };
}

function partOf(field) {
  if (parts.get(field)?.list !== isList(field)) { // A field's kind shows only in its answer.
    const list = isList(field);
    const section = Object.assign(fromTemplate("part"), { id: `field-${field}` });
    const editor = section.appendChild(fromTemplate(list ? "list-editor" : "text-editor"));
    section.querySelector("h2").textContent = nameOf(field);
    section.querySelector(".copy").onclick = (event) => copy(asText(field), event.target);
    section.querySelector(".foreign button").onclick = () => {
      desk.shownAnyway.push(field);
      render();
    };
    if (parts.has(field)) parts.get(field).section.replaceWith(section);
    else byId("results").append(section);
    parts.set(field, { section, list, update: (list ? listEditor : textEditor)(field, editor) });
  }
  return parts.get(field);
}

function foreignWords(field) {
  const name = (code) => new Intl.DisplayNames("en", { type: "language" }).of(code);
  const known = server.languages[field].map(name).join(", ");
  return `The article seems to be in ${name(desk.answers[field].language)}, and this model knows only ${known}. So nothing is suggested.`;
}

function renderFields() {
  const all = [...server?.fields ?? [], ...Object.keys(desk.answers)];
  const fields = desk.asked ? [...new Set([...Object.keys(NAMES).filter((x) => all.includes(x)), ...all])] : [];
  for (const [field, { section }] of parts) {
    if (fields.includes(field)) continue;
    section.remove();
    parts.delete(field);
  }
  // A note that came with several fields is about the article.
  const notes = fields.flatMap((field) => answerOf(field).notes ?? []);
  const general = new Set(notes.filter((note, i) => notes.indexOf(note) < i));
  const items = (texts) => [...texts].map((text) => element("li", {}, text));
  byId("notes").replaceChildren(...items(general));
  for (const field of fields) {
    const { section, update } = partOf(field);
    const state = section.querySelector(".state");
    state.textContent = work?.fields.has(field) ? "Working…" : desk.failures[field] ?? "";
    state.classList.toggle("failed", field in desk.failures);
    section.querySelector(".notes").replaceChildren(...items((answerOf(field).notes ?? []).filter((x) => !general.has(x))));
    section.querySelector(".foreign").hidden = !isForeign(field);
    section.querySelector(".foreign span").textContent = isForeign(field) ? foreignWords(field) : "";
    section.querySelector(".copy").disabled = !asText(field);
    update();
  }
}

function render() {
  renderFields();
  const isStale = Boolean(desk.asked) && ["article", "title"].some((id) => byId(id).value !== desk.asked[id]);
  const isOther = isStale && !isSameArticle();
  const cause = isOther ? "These are for another article." : "The text has changed since these were suggested.";
  byId("stale").textContent = isStale ? `${cause} Press Suggest for new ones.` : "";
  for (const id of ["results", "notes"]) byId(id).classList.toggle("stale", isStale);
  byId("results").inert = isOther;
  byId("actions").hidden = !desk.asked || isOther;
  byId("copy-all").disabled = !filledFields().length;
  byId("save").disabled = !filledFields().length || Boolean(work);
  byId("save").hidden = !server?.feedback;
  byId("legend").hidden = !document.querySelector("section mark");
  byId("cancel").hidden = !work;
  byId("limit-row").hidden = !server?.limits;
  if (byId("token").value) byId("token-row").hidden = false;
  for (const box of [byId("article"), byId("title")]) box.dir = direction(box.value);
  remember();
}

// For this tab only, so that no unpublished text stays on a shared computer.
function remember() {
  const inputs = INPUTS.map((id) => [id, byId(id).value]);
  try {
    sessionStorage.setItem("ringkas", JSON.stringify({ inputs, desk, least, server }));
  } catch { /* The browser allows no storage. The page works without. */ }
}

function recall() {
  try {
    const stored = JSON.parse(sessionStorage.getItem("ringkas"));
    for (const [id, value] of stored.inputs) byId(id).value = value;
    ({ desk, least, server } = stored);
  } catch { /* Nothing is stored. */ }
}

async function copy(text, button) {
  try {
    await navigator.clipboard.writeText(text);
  } catch { // Browsers offer that only over HTTPS and on localhost.
    const box = document.body.appendChild(element("textarea", { value: text }));
    box.select();
    const isCopied = document.execCommand("copy");
    box.remove();
    button.focus();
    if (!isCopied) return tell("", "The browser does not allow copying. Select the text and copy it yourself.");
  }
  button.label ??= button.textContent;
  button.textContent = "Copied";
  setTimeout(() => { button.textContent = button.label; }, 1500);
}

function tell(status, error = "") {
  byId("status").textContent = status;
  byId("error").textContent = error;
}

// The server

function call(path, body, signal) {
  return request(path, body, byId("token").value.trim(), signal).catch((error) => {
    if (error.status === 401) {
      byId("token-row").hidden = false;
      byId("token").focus();
    }
    throw error;
  });
}

// Each field has a request of its own, so that tags show at once and notes come with their field.
async function suggestField(field, { article, title }, signal) {
  const body = { articles: [{ article, title: title || null }], fields: [field] };
  if (server.generated.includes(field)) body.check = server.check;
  else body.scores = server.scores;
  if (field === "title") body.alternatives = HEADLINES;
  if (field === "title" && byId("limit").value) body.max_chars = { title: Number(byId("limit").value) };
  const [answer] = (await call("v1/predict", body, signal)).predictions;
  signal.throwIfAborted();
  for (const key of Object.keys(answer)) {
    if (!DETAILS.includes(key)) desk.answers[key] = answer;
  }
}

async function suggest() {
  work?.controller.abort();
  const own = (work = { controller: new AbortController(), fields: new Set() });
  const { signal } = own.controller;
  const asked = { article: byId("article").value, title: byId("title").value };
  const kept = isSameArticle() ? { choices: desk.choices, shownAnyway: desk.shownAnyway, id: desk.id } : {};
  let failure = "";
  const fail = (error) => { failure = error.message; };
  byId("outcome").textContent = "";
  tell("Working…");
  render();
  await call("healthz", null, signal).then((health) => { server = health; }, fail);
  if (!failure && !signal.aborted) {
    if (!server.warm) tell("Working… The server has just started, so this may take a few minutes.");
    desk = { ...emptyDesk(), ...kept, asked };
    own.fields = new Set(server.fields);
    render();
    await Promise.all(server.fields.map(async (field) => {
      await suggestField(field, asked, signal).catch(fail);
      if (signal.aborted) return;
      if (!desk.answers[field]) desk.failures[field] = "No suggestions came.";
      own.fields.delete(field);
      render();
    }));
  }
  if (signal.aborted) return;
  work = null;
  tell("", failure);
  render();
}

function cancel() {
  work?.controller.abort();
  work = null;
  tell("Cancelled.");
  render();
}

async function save() {
  const saved = desk;
  const fields = filledFields();
  // The editor's own words are plain text, even if they look like HTML.
  const verbatim = fields.join(" ");
  const record = { id: desk.id, article: byId("article").value, title: byId("title").value || null, verbatim };
  for (const field of fields) record[field] = chosen(field);
  const outcome = Object.assign(byId("outcome"), { textContent: "Saving…", className: "" });
  try {
    [saved.id] = (await call("v1/feedback", { articles: [record] })).ids;
    if (outcome.textContent) outcome.textContent = "Saved."; // Unless more has changed meanwhile.
  } catch (error) {
    Object.assign(outcome, { textContent: `Not saved. ${error.message}`, className: "failed" });
  }
  remember();
}

byId("source").onsubmit = (event) => {
  event.preventDefault();
  suggest();
};
byId("source").oninput = () => {
  byId("outcome").textContent = "";
  render();
};
byId("article").addEventListener("beforeinput", ({ target }) => {
  if (2 * (target.selectionEnd - target.selectionStart) > target.value.length) desk.replaced = true;
});
byId("cancel").onclick = cancel;
byId("clear").onclick = () => {
  byId("article").value = byId("title").value = "";
  desk = emptyDesk();
  cancel();
  tell("");
  byId("article").focus();
};
byId("copy-all").onclick = (event) => {
  copy(filledFields().map((field) => `${nameOf(field)}: ${asText(field)}`).join("\n"), event.target);
};
byId("save").onclick = save;

recall();
render();
await call("healthz").then((health) => { server = health; }, (error) => tell("", error.message));
render();
