// Shows and measures an article's text.

const RIGHT_TO_LEFT = /[\p{Script=Arabic}\p{Script=Hebrew}\p{Script=Thaana}\p{Script=Syriac}]/gu;

export const tidy = (text) => text.trim().replace(/\s+/g, " ");

// By most of its letters, as an Urdu headline may start with "BBC".
export function direction(text) {
  const count = (pattern) => (text.match(pattern) || []).length;
  return 2 * count(RIGHT_TO_LEFT) > count(/\p{L}/gu) ? "rtl" : "ltr";
}

// Strings become text nodes, so nothing in an article is ever read as markup.
export function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

export function marked(text, language, unsupported = []) {
  const names = [...unsupported].sort((a, b) => b.length - a.length).map((name) => {
    const plain = name.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
    return /^\p{N}/u.test(name) ? `(?<!\\p{N})${plain}(?!\\p{N})` : `(?<!\\p{LC})${plain}(?!\\p{LC})`;
  });
  const pieces = names.length ? text.split(new RegExp(`(${names.join("|")})`, "u")) : [text];
  const nodes = pieces.map((piece, i) => (i % 2 ? element("mark", {}, piece) : piece));
  return element("span", { className: "text", dir: direction(text), lang: language ?? "" }, ...nodes);
}

// As the server counts: in code points, with one space between words.
export function lengthOf(text, limit) {
  const count = [...tidy(text)].length;
  const over = limit > 0 && count > limit;
  const words = limit ? `${count} of ${limit} characters` : `${count} characters`;
  return { count, over, words: over ? `${words}: ${count - limit} too many` : words };
}
