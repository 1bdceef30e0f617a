import { getPages, withQuery } from "../api.js";
import { h } from "../dom.js";
import { count, duration, rule } from "../format.js";
import { live } from "../live.js";
import { ago, badge, code, empty, heading, link, quiet, sandboxLink, showMore, stack, table } from "../widgets.js";

function sentAs({ header, basic_user, query }) {
  if (basic_user) return "as Basic authentication";
  return query ? `in the parameter ${query}` : `in the header ${header || "Authorization"}`;
}

function limits({ rate_limit: rate, expires_at }) {
  const window = duration((rate?.window_seconds ?? 60) * 1000);
  return stack(
    rate?.requests && `${count(rate.requests)} requests in ${window}`,
    rate?.per_sandbox && `${count(rate.per_sandbox)} a sandbox in ${window}`,
    expires_at && h("span", {}, Date.parse(expires_at) < Date.now() ? badge("expired", "bad") : "expires", " ", ago(expires_at)));
}

export function credentialsPage({ signal }) {
  let pages = 1;
  const list = live(signal, {
    every: 5000,
    load: () => getPages("/credentials", {}, pages, signal),
    render: (found) => (found.items.length === 0
      ? empty("No credential is stored", "Store one with `yurt credential set github --host api.github.com < token.txt`")
      : [table("Credentials", found.items, (each) => JSON.stringify([each.name, each.scope, each.user_id, each.sandbox]), {
        Name: ({ name, vault }) => stack(h("strong", {}, name), vault && quiet(`from Vault's ${vault.path}`)),
        Scope: ({ scope, user_id, sandbox }) => [scope, " ", sandbox ? sandboxLink(sandbox) : user_id && code(user_id)],
        "Sent to": ({ bindings }) => stack(bindings.map((binding) => h("span", {}, code(rule(binding)), " ", quiet(sentAs(binding))))),
        Limits: limits,
        Set: (each) => ago(each.updated_at),
        Uses: ({ name }) => link(withQuery("/audit", { credential: name }), "Audit log"),
      }), showMore(found, () => {
        pages++;
        list.refresh();
      })]),
  });
  return [heading("Credentials"), h("p", { class: "quiet" }, "Values are in Vault. Neither this page nor a sandbox can read one."), list.element];
}
