"""One HTML file that holds its scripts, its style and its content, and may load nothing else."""

import base64
import gzip
import json
import os
import zlib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

MARK = b'<!doctype html>\n<meta charset="utf-8">\n<meta name="generator" content="Airloom report">\n'
"""How every report starts, and no other file."""

_ASSETS = Path(__file__).parent / "assets"
_POLICY = "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:"


def _vega() -> bytes:
    """Vega, Vega-Lite and Vega-Embed, gzipped. Bundling takes a second, so the user's cache keeps them."""
    kept = user_cache_path("airloom") / f"vega-{version('vl-convert-python')}.js.gz"
    with suppress(OSError, EOFError, zlib.error):
        if gzip.decompress(packed := kept.read_bytes()):
            return packed
    import vl_convert

    packed = gzip.compress(vl_convert.javascript_bundle().encode(), mtime=0)  # type: ignore[call-arg]
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        draft = kept.with_suffix(f".{os.getpid()}")
        draft.write_bytes(packed)
        draft.replace(kept)
    return packed


def to_json(content: Any) -> str:
    """JSON in which no text can end a script element."""
    return json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def document(content: dict[str, Any] | None) -> bytes:
    """The page that shows `content`; without any, the page that follows a run at the address `events`."""
    policy = _POLICY if content else f"{_POLICY}; connect-src 'self'"
    page = f"""<html lang="en">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Airloom</title>
<style>{(_ASSETS / "page.css").read_text("utf-8")}</style>
<main><noscript>This page draws its charts with JavaScript. The numbers are in summary.json.</noscript></main>
<script type="application/json" id="content">{to_json(content)}</script>
<script type="application/gzip" id="vega">{base64.b64encode(_vega()).decode()}</script>
<script type="module">{(_ASSETS / "page.js").read_text("utf-8")}</script>
</html>
"""
    return MARK + page.encode()
