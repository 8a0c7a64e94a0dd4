"""Asking a Prometheus, or a node's metrics port."""

import json
import urllib.parse
import urllib.request


def get(url, token=None, tls=None):
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with opener.open(urllib.request.Request(url, headers=headers), timeout=20) as answer:
        return answer.read().decode()


def api(url, path, **parameters):
    return json.loads(get(f"{url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"))["data"]


def final(url, selector, by="role", combine="sum"):
    """The last values that were scraped, by one label."""
    answer = api(url, "query", query=f"{combine} by ({by}) (last_over_time({selector}[1h]))")
    return {series["metric"][by]: float(series["value"][1]) for series in answer["result"]}
