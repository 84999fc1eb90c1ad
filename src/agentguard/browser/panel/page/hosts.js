// The policy's host lists, and what has been learned beside them.

import { api } from "./api.js";
import { $, make, prose, reconcile, say } from "./dom.js";
import { whenSteady } from "./steady.js";

const UNKNOWN = { allow: "allowed", ask: "asked about", deny: "denied" };
const NO_POLICY = "The gate's policy is not shown, since the panel was started without --policy. These entries are only those from grants.";

export function showHosts({ policy, grants, session_grants, older_session_grants, tenants }) {
  const tenant = $("learn").elements.tenant;
  reconcile(tenant, tenants, (value) => make("option", { value }, value || "No tenant"));
  tenant.hidden = tenants.length < 2;
  const local = `this machine is ${policy?.loopback ? "allowed" : "denied"}`;
  say($("unknown"), policy ? `By the policy, ${local}, and a host that is not listed is ${UNKNOWN[policy.unknown]}.` : NO_POLICY);
  for (const verdict of ["allow", "deny"]) {
    const { hosts, count } = policy?.[verdict] ?? { hosts: [], count: 0 };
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
  const older = older_session_grants ? [{ note: `and ${older_session_grants} older ones` }] : [];
  reconcile($("session-rules"), [...session_grants, ...older], entry);
  $("for-sessions").hidden = !session_grants.length;
}

function entry({ id, tenant, note, text, is_host, verdict, user, session, by, expires, outweighed }) {
  if (note) return make("li.muted", {}, note);
  if (!id) return make("li", {}, make("code", {}, text), make("span.muted.origin", {}, "policy"));
  const remove = make("button.quiet", { ariaLabel: `Remove ${text}` }, "Remove");
  const until = expires && `until ${new Date(expires * 1000).toLocaleString()}`;
  const scope = [tenant && `tenant ${tenant}`, user && `for ${user}`, session && `in session ${session}`, until];
  return make(
    "li",
    { title: by && `Added by ${by}` },
    !is_host && make(`span.tag.${verdict === "allow" ? "good" : "bad"}`, {}, verdict),
    make(
      "div",
      {},
      make("code", {}, text),
      make("bdi.muted", {}, scope.filter(Boolean).join(", ")),
      outweighed && make("span.needs", {}, "No effect. ", ...prose(outweighed)),
    ),
    whenSteady(remove, () => {
      $("hosts-title").focus({ preventScroll: true });
      send(session ? "forget-for-session" : "forget", { id, tenant });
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
