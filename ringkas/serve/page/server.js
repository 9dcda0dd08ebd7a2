// Calls the server, and puts its errors in an editor's words.

const MOST_CHARACTERS = 100_000;
const GONE = "The server does not answer. Your text is still here: try again in a moment, or tell whoever runs it.";
const WRONG_TOKEN = "That token is wrong. Check it with whoever runs the server, and try again.";
const TOO_LONG = `The text is too long: it may have ${MOST_CHARACTERS.toLocaleString("en")} characters. Shorten it, and try again.`;

function explained(status, detail, token) {
  if (status === 401) return token ? WRONG_TOKEN : "This server needs a token. Enter it, and try again.";
  if (status === 413) return TOO_LONG;
  if (status === 503) return "The server is busy. Try again in a moment.";
  if (status === 502 || status === 504) return GONE; // A proxy answers in its place.
  if (status === 422) return `The server could not take this. ${detail}`;
  return `The server failed. Tell whoever runs it: ${detail ?? `error ${status}.`}`;
}

// Returns the answer, or throws an error whose message is for the editor.
export async function request(path, body, token, signal) {
  if (body && [body.articles[0].article, body.articles[0].title ?? ""].some((x) => [...x].length > MOST_CHARACTERS)) {
    throw new Error(TOO_LONG);
  }
  if (body && /[^ -~]/.test(token)) throw new Error(WRONG_TOKEN); // No header could hold it.
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : {};
  const response = await fetch(path, { ...options, signal }).catch(() => { throw new Error(GONE); });
  const answer = await response.json().catch(() => null);
  const { ok, status } = response;
  if (!ok) throw Object.assign(new Error(explained(status, answer?.detail, token)), { status });
  if (!answer) throw new Error(GONE);
  return answer;
}
