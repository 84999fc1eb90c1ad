// The policy's host lists, and what has been learned beside them.

import { api } from "./api.js";
import { $, make, reconcile, say } from "./dom.js";
import { whenSteady } from "./steady.js";

const UNKNOWN = { allow: "allowed", ask: "asked about", deny: "denied" };

export function showHosts({ policy, grants }) {
  const local = `this machine is ${policy.loopback ? "allowed" : "denied"}`;
  say($("unknown"), `${local}; any other host is ${UNKNOWN[policy.unknown]}`);
  for (const verdict of ["allow", "deny"]) {
    const { hosts, count } = policy[verdict];
    const items = [
      ...grants.filter((grant) => grant.is_host && grant.verdict === verdict),
      ...[...new Set(hosts)].map((text) => ({ text })),
    ];
    if (count > hosts.length) items.push({ note: `and ${count - hosts.length} more in the policy` });
    if (!items.length) items.push({ note: "None" });
    reconcile($(verdict), items, entry);
  }
  const rules = grants.filter((grant) => !grant.is_host);
  reconcile($("rules"), rules, entry);
  $("remembered").hidden = !rules.length;
}

function entry({ id, note, text, is_host, verdict, user, by, expires }) {
  if (note) return make("li.muted", {}, note);
  if (!id) return make("li", {}, make("code", {}, text), make("span.muted.origin", {}, "policy"));
  const remove = make("button.quiet", { ariaLabel: `Remove ${text}` }, "Remove");
  const until = expires && `until ${new Date(expires * 1000).toLocaleString()}`;
  return make(
    "li",
    { title: by && `Added by ${by}` },
    !is_host && make(`span.tag.${verdict === "allow" ? "good" : "bad"}`, {}, verdict),
    make("code", {}, text),
    make("bdi.muted", {}, [user && `for ${user}`, until].filter(Boolean).join(", ")),
    whenSteady(remove, () => {
      $("hosts-title").focus({ preventScroll: true });
      send("forget", { id });
    }),
  );
}

async function send(name, body) {
  const problem = await api(name, body).then(() => null, (error) => error.message);
  say($("hosts-error"), problem);
  return !problem;
}

$("learn").addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = $("learn");
  if (await send("learn", Object.fromEntries(new FormData(form)))) form.elements.host.value = "";
});
