"""Every request goes to the suite's own origins, and is checked by what they say has arrived."""

import os
import uuid
from importlib.metadata import version

import httpx
import pytest
from e2b import ALL_TRAFFIC, Sandbox, SandboxException, SandboxQuery

# The first is where every name under .test resolves, except second.sdk.test.
FIRST, SECOND = os.environ["ORIGIN_ADDRESSES"].split()
# Afterwards, the suite looks for this in the database, the logs and Vault.
HIDDEN = os.environ["HIDDEN"]


def visit(sandbox, *urls):
    """Returns the headers that arrived for each URL, or None, and what the guest was answered."""
    mark = uuid.uuid4()
    targets = [f"{url}/{mark}/{i}" for i, url in enumerate(urls)]
    output = sandbox.commands.run(f"curl -sS -H 'X-Key: own' {' '.join(targets)}", timeout=120).stdout
    arrived = httpx.get(f"{os.environ['ARRIVALS']}/{mark}").json()
    return [arrived.get(f"/{mark}/{i}") for i in range(len(urls))], output


def reached(sandbox, *urls):
    return [headers is not None for headers in visit(sandbox, *urls)[0]]


def setting(**headers):
    return [{"transform": {"headers": {name.replace("_", "-"): value for name, value in headers.items()}}}]


def test_an_allow_list_with_credentials_from_metadata():
    network = {"allow_out": ["*.listed.sdk.test", SECOND], "deny_out": [ALL_TRAFFIC]}
    with Sandbox.create(network=network, metadata={"yurt.credentials": "shared, own@user", "yurt.user_id": "ann"}) as sandbox:
        (listed, unlisted, by_name, first, second), output = visit(
            sandbox, "https://api.listed.sdk.test", "http://listed.sdk.test", "http://second.sdk.test:8080", f"http://{FIRST}", f"http://{SECOND}"
        )
        assert (listed["Authorization"], listed["X-Key"]) == ([f"Bearer {HIDDEN}-shared"], [f"{HIDDEN}-ann"])
        assert (unlisted, first) == (None, None) and by_name["X-Key"] == second["X-Key"] == ["own"]
        assert "does not allow listed.sdk.test" in output

        if version("e2b") != "2.21.1":
            assert sandbox.get_info().network.items() >= network.items()
            sandbox.update_network({"allow_out": ["new.listed.sdk.test"], "allow_internet_access": False})
            (old, new, second), _ = visit(sandbox, "http://api.listed.sdk.test", "https://new.listed.sdk.test", f"http://{SECOND}")
            assert (old, second, new["X-Key"]) == (None, None, [f"{HIDDEN}-ann"])


def test_no_internet():
    with Sandbox.create(allow_internet_access=False) as sandbox:
        urls = "http://sdk.test", f"http://{FIRST}"
        assert reached(sandbox, *urls) == [False, False]
        if version("e2b") != "2.21.1":
            assert sandbox.get_info().allow_internet_access is False
            sandbox.update_network({})
            assert reached(sandbox, *urls) == [True, True]


@pytest.mark.newest
def test_rules_and_secrets_hold_across_a_pause_and_a_fork():
    from e2b import Secret

    secret = Secret.create("Rotated", f"{HIDDEN}-1")
    rules = {"echo.sdk.test": setting(X_Key=f"{HIDDEN}-literal", Authorization=f"Bearer {Secret.fill(secret)}"), "second.sdk.test": setting(X_Key="denied")}

    def sent(sandbox):
        (headers,), output = visit(sandbox, "https://echo.sdk.test")
        assert HIDDEN not in output
        return (headers["X-Key"] + headers["Authorization"] if headers else None), output

    with Sandbox.create(network={"rules": rules, "deny_out": [SECOND]}, envs={"TOKEN": Secret.fill(secret)}) as parent:
        assert parent.get_info().network["rules"]["echo.sdk.test"] == setting(X_Key="********", Authorization="********")
        (plain, other, denied), _ = visit(parent, "http://echo.sdk.test", "http://sdk.test", "https://second.sdk.test")
        assert plain["X-Key"] == other["X-Key"] == ["own"] and denied is None
        headers, output = sent(parent)
        assert headers == [f"{HIDDEN}-literal", f"Bearer {HIDDEN}-1"] and "Bearer ****" in output

        parent.pause()
        Secret.update("rotated", f"{HIDDEN}-2")
        parent.connect(request_timeout=180)
        assert sent(parent)[0] == [f"{HIDDEN}-literal", f"Bearer {HIDDEN}-2"]

        with parent.fork(request_timeout=180)[0] as child:
            parent.kill()
            Secret.update("rotated", f"{HIDDEN}-3")
            (echoed, denied), _ = visit(child, "https://echo.sdk.test", f"http://{SECOND}")
            assert (echoed["X-Key"], echoed["Authorization"], denied) == ([f"{HIDDEN}-literal"], [f"Bearer {HIDDEN}-3"], None)

            assert Secret.destroy(secret.secret_id)
            headers, output = sent(child)
            assert headers is None and "has been deleted" in output


@pytest.mark.newest
def test_a_secrets_life():
    from e2b import Secret, SecretException, SecretNotFoundException

    first, second = Secret.create("Life-A", HIDDEN, {"team": "é"}), Secret.create("life-b", HIDDEN)
    assert (first.name, first.version, first.metadata, second.metadata) == ("life-a", 1, {"team": "é"}, {})
    assert Secret.get_info("LIFE-A") == Secret.get_info(first.secret_id) == first
    assert Secret.get_info("life-a", include_placeholder=False).placeholder is None
    pages = Secret.list(limit=1)
    assert (pages.next_items(), pages.next_items(), pages.has_next) == ([first], [second], False)

    updated = Secret.update(first.secret_id, f"{HIDDEN}-2")
    assert (updated.version, updated.metadata, updated.created_at) == (2, first.metadata, first.created_at)
    assert Secret.update("life-a", HIDDEN, {}).metadata == {}
    for cause, name, value, options in [
        ("already has", "life-a", HIDDEN, {}),
        ("letters", "../a", HIDDEN, {}),
        ("sec_", "sec_a", HIDDEN, {}),
        ("empty", "a", "", {}),
        ("line break", "a", f"{HIDDEN}\r\nHost: a", {}),
        ("randomizedPlaceholder", "a", HIDDEN, {"randomized_placeholder": True}),
    ]:
        with pytest.raises(SecretException, match=cause) as refusal:
            Secret.create(name, value, **options)
        assert HIDDEN not in str(refusal.value)

    assert Secret.destroy("life-a") and not Secret.destroy("life-a") and not Secret.exists("life-a")
    with pytest.raises(SecretNotFoundException):
        Secret.update("life-a", HIDDEN)
    again = Secret.create("life-a", HIDDEN)
    assert again.version == 1 and not Secret.destroy(first.secret_id)
    assert Secret.destroy(again.secret_id) and Secret.destroy("life-b")
    assert Secret.list().next_items() == []


def newest(*case):
    return pytest.param(*case, marks=pytest.mark.newest)


@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("ALL_TRAFFIC", {"network": {"allow_out": ["sdk.test"]}}),
        ("denyOut", {"network": {"deny_out": ["sdk.test"]}}),
        ("yurt.credentials.*own@user", {"metadata": {"yurt.credentials": "own@user", "yurt.user_id": "bob"}}),
        ("yurt.credential", {"metadata": {"yurt.credential": "shared"}}),
        ("placeholder", {"envs": {"TOKEN": "${e2b.secrets.a}"}}),
        newest("egressProxy", {"network": {"egress_proxy": {"address": "sdk.test:1080", "username": "a", "password": HIDDEN}}}),
        newest("dnsServers", {"network": {"dns_servers": [FIRST]}}),
        newest(FIRST, {"network": {"rules": {FIRST: setting(X_Key=HIDDEN)}}}),
        newest("Host", {"network": {"rules": {"sdk.test": setting(Host=HIDDEN)}}}),
        newest("absent", {"network": {"rules": {"sdk.test": setting(X_Key="${e2b.secrets.absent}")}}}),
        newest("no-such-template", {"template": "no-such-template", "network": {"rules": {"sdk.test": setting(X_Key=HIDDEN)}}}),
    ],
)
def test_an_option_is_refused_by_name(cause, options):
    label = {"run": str(uuid.uuid4())}
    with pytest.raises(SandboxException, match=cause) as refusal:
        Sandbox.create(**{**options, "metadata": {**label, **options.get("metadata", {})}})
    assert HIDDEN not in str(refusal.value)
    assert Sandbox.list(query=SandboxQuery(metadata=label)).next_items() == []
