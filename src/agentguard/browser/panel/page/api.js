// The token comes in the address's fragment and stays in this tab's session storage, which,
// unlike a cookie, other ports of this machine do not share.

if (location.hash.length > 1) {
  sessionStorage.setItem("token", location.hash.slice(1));
  history.replaceState(null, "", "/");
}
addEventListener("hashchange", () => location.reload());

const TIMEOUT_MS = 45000;
const token = encodeURIComponent(sessionStorage.getItem("token") ?? "");

/** Poll or, with a body, send a command. An error has the `status`, if there was one. */
export async function api(path, body) {
  const options = { headers: { Authorization: `Bearer ${token}` }, credentials: "omit" };
  if (body) {
    Object.assign(options, { method: "POST", body: JSON.stringify(body) });
    options.headers["Content-Type"] = "application/json";
  }
  // A forwarded port that has died may never answer.
  options.signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error("The panel cannot be reached. Is its program still running?");
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}
