"""dlt and silt get the same settings and the same server, and must make the same tables."""

import base64
import copy
import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from conftest import Silt
from dlt.sources.rest_api import rest_api_source
from readers import by_delta_rs, pick
from test_dlt import run_dlt

SIZE = 3
CREDENTIALS = {
    "bearer": ("Authorization", "Bearer t0ken"),
    "basic": ("Authorization", "Basic " + base64.b64encode(b"ann:pa:ss").decode()),
    "key": ("X-Key", "k3y-k3y"),
    "oauth": ("Authorization", "Bearer issued"),
}


class Api(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.rows: list[dict[str, Any]] = []
        self.starts: list[str] = []

    def grow(self, *ids: int) -> None:
        """The rows come newest first, and pairs of them tie."""
        for n in ids:
            row = {
                "id": n,
                "name": f"n {n}&é",
                "updatedAt": f"2024-03-{n // 2 + 2:02}T10:00:00Z",
                "by": {"id": n * 7},
                "tags": [n, "t"],
            }
            self.rows.insert(0, row)


class Handler(BaseHTTPRequestHandler):
    server: Api

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        body = json.loads(text) if text.startswith("{") else dict(parse_qsl(text))
        status, reply, headers = self.answer(unquote(url.path).split("/")[1:], dict(parse_qsl(url.query)), body)
        data = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(data), "Content-Type": "application/json"}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def answer(self, path: list[str], query: dict[str, str], body: dict[str, Any]) -> tuple[int, Any, dict[str, Any]]:
        given = query | body | body.get("variables", {})
        if path == ["token"]:
            good = body == {"grant_type": "client_credentials", "client_id": "me", "client_secret": "s3cret", "scope": "read"}
            return (200, {"access_token": "issued", "expires_in": 60}, {}) if good else (400, {}, {})
        if path[0] == "auth":
            good = (
                query.get("key") == "k3y-k3y"
                if path[1] == "query"
                else self.headers[CREDENTIALS[path[1]][0]] == CREDENTIALS[path[1]][1]
            )
            return (200, self.server.rows, {}) if good else (401, {}, {})
        if path[0] == "echo":
            seen = {"path": "/".join(path), "query": query, "body": body, "header": self.headers["X-Seen"]}
            return (
                (404, {}, {}) if path[1:] == ["2", "gaps"] else (200, [seen, {"path": "second"}] if len(path) != 2 else seen, {})
            )
        if "since" in given:
            self.server.starts.append(given["since"])
        rows = [row for row in self.server.rows if row["updatedAt"] >= given.get("since", "")]
        at = int(given.get("offset") or given.get("cursor") or 0) + (int(given.get("page", 1)) - 1) * SIZE
        page, after = rows[at : at + SIZE], at + SIZE if at + SIZE < len(rows) else None
        link = after and f"/{path[0]}?offset={after}"
        replies: dict[str, tuple[Any, dict[str, Any]]] = {
            "link": ({"meta": {"codes": [1]}, "results": page, "paging": {"next": link}}, {}),
            "header_link": (page, {"Link": f'</first>; rel="first", <{self.server.url}{link}>; rel="next"'} if link else {}),
            "header_cursor": (page, {"next": after} if after else {}),
            "cursor": ({"data": page, "cursors": {"next": after and str(after)}, "more": bool(after)}, {}),
            "offset": ({"a": {"things": page}, "total": len(rows)}, {}),
            "pages": ({"items": page, "total_pages": -(-len(rows) // SIZE), "more": bool(after)}, {}),
            "graphql": ({"data": {"edges": [{"node": row} for row in page], "end": after}}, {}),
            "all": (rows, {}),
            "numbers": ({"values": [row["id"] for row in rows]}, {}),
        }
        return 200, *replies[path[0]]


@pytest.fixture
def api() -> Iterator[Api]:
    with Api() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def toml(value: Any) -> str:
    """TOML has no null, so an empty text stands for one."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps("" if value is None else value)


def declare(silt: Silt, client: dict[str, Any], resources: dict[str, Any], top: str = "") -> None:
    sections = {name: {"source": "rest_api", "connection": "api"} | resource for name, resource in resources.items()}
    silt.configure(f"{top}connections = {toml({'api': client})}\nresources = {toml(sections)}\n")


def by_dlt(silt: Silt, client: dict[str, Any], resources: dict[str, Any]) -> None:
    config: Any = {"client": client, "resources": [{"name": name} | resource for name, resource in resources.items()]}
    run_dlt(silt, rest_api_source(copy.deepcopy(config)))


def tables(silt: Silt) -> dict[str, Any]:
    found = {}
    for folder in (silt.folder / "lake" / "silt_dataset").glob("*/_delta_log"):
        rows = by_delta_rs(str(folder.parent))
        columns = sorted({name for row in rows for name in row if not name.startswith("_dlt_") and row[name] is not None})
        found[folder.parent.name] = (columns, pick(rows, *columns))
    return found


def compare(silt: Silt, api: Api, resources: dict[str, Any], **client: Any) -> dict[str, Any]:
    peer = Silt(silt.binary, silt.folder / "peer")
    client["base_url"] = api.url
    declare(silt, client, resources)
    for ids in (range(1, 9), range(9, 13)):
        api.grow(*ids)
        by_dlt(peer, client, resources)
        theirs, api.starts = sorted(api.starts), []
        silt("run")
        ours, api.starts = sorted(api.starts), []
        assert ours == theirs
        made, expected = tables(silt), tables(peer)
        assert made.keys() == expected.keys()
        for name in made:
            assert made[name] == expected[name], name
    return made


def flat(endpoints: dict[str, Any]) -> dict[str, Any]:
    return {name: {"endpoint": endpoint, "max_table_nesting": 0} for name, endpoint in endpoints.items()}


def test_paginators(silt: Silt, api: Api) -> None:
    pages = {"type": "page_number", "base_page": 1}
    offset = {"type": "offset", "limit": SIZE}
    whole = {
        "json_link": {"path": "link", "paginator": {"type": "json_link", "next_url_path": "paging.next"}},
        "header_link": {"paginator": "header_link"},
        "header_cursor": {"paginator": "header_cursor"},
        "cursor": {"paginator": {"type": "cursor", "has_more_path": "more"}},
        "offset": {"paginator": offset, "data_selector": "a.things"},
        "offset_until_empty": {"path": "offset", "paginator": offset | {"total_path": None}},
        "offset_in_body": {"path": "offset", "method": "POST", "paginator": offset | {"offset_body_path": "variables.offset"}},
        "pages": {"paginator": pages | {"total_path": "total_pages"}},
        "pages_while_more": {"path": "pages", "paginator": pages | {"total_path": None, "has_more_path": "more"}},
        "graphql": {
            "method": "POST",
            "json": {"query": "query {{ edges {{ node }} }}"},
            "data_selector": "data.edges[*].node",
            "paginator": {"type": "cursor", "cursor_path": "data.end", "cursor_body_path": "variables.cursor"},
        },
        "detected_link": "link",
        "detected_header": "header_link",
        "detected_cursor": {"path": "cursor", "paginator": "auto"},
        "detected_single": "all",
        "numbers": {},
    }
    partial = {
        "single": {"path": "link", "paginator": "single_page"},
        "maximum_offset": {"path": "offset", "paginator": offset | {"offset": 1, "maximum_offset": 5}},
        "maximum_page": {"path": "pages", "paginator": pages | {"total_path": None, "page": 2, "maximum_page": 3}},
    }
    made = compare(silt, api, flat(whole | partial))
    assert {len(made[name][1]) for name in whole} == {8 + 12}


def test_auth(silt: Silt, api: Api) -> None:
    kinds = {
        "basic": {"type": "http_basic", "username": "ann", "password": "pa:ss"},
        "key": {"type": "api_key", "name": "X-Key", "api_key": "k3y-k3y"},
        "query": {"type": "api_key", "name": "key", "api_key": "k3y-k3y", "location": "query"},
        "oauth": {
            "type": "oauth2_client_credentials",
            "access_token_url": api.url + "/token",
            "client_id": "me",
            "client_secret": "s3cret",
            "access_token_request_data": {"scope": "read"},
        },
    }
    endpoints = {name: {"path": f"auth/{name}", "auth": auth} for name, auth in kinds.items()} | {"bearer": "auth/bearer"}
    assert len(compare(silt, api, flat(endpoints), auth={"token": "t0ken"})) == 5


CURSOR = {"cursor_path": "updatedAt", "initial_value": "2024-01-01T00:00:00Z"}
FAMILY = {
    "tickets": {
        "primary_key": "id",
        "endpoint": {"path": "all", "params": {"since": "{incremental.start_value}"}, "incremental": CURSOR},
    },
    "replies": {"include_from_parent": ["id", "name"], "endpoint": "echo/{resources.tickets.id}/replies"},
}


def test_placeholders(silt: Silt, api: Api) -> None:
    upsert = {"write_disposition": {"disposition": "merge", "strategy": "upsert"}, "primary_key": "id", "max_table_nesting": 0}
    name, by = "{resources.tickets.name}", "{resources.tickets.by.id}"
    resources = FAMILY | {
        "one": {"endpoint": "echo/{resources.tickets.id}"},
        "everywhere": {
            "endpoint": {
                "path": "echo/{kind}/x",
                "method": "POST",
                "params": {"kind": "k", "q": f"is {name}"},
                "headers": {"X-Seen": by},
                "json": {"n": by, "text": f"{{{{{name}}}}}"},
            }
        },
        "form": {"endpoint": {"path": "echo", "method": "POST", "data": {"name": name}}},
        "gaps": {
            "endpoint": {
                "path": "echo/{n}/gaps",
                "params": {"n": {"type": "resolve", "resource": "tickets", "field": "id"}},
                "response_actions": [{"status_code": 404, "action": "ignore"}],
            }
        },
        "hidden": {"selected": False, "endpoint": {"path": "all", "incremental": CURSOR | {"start_param": "since"}}},
        "of_hidden": {"include_from_parent": ["id"], "endpoint": "echo/{resources.hidden.id}"},
        "grandchildren": {"endpoint": "echo/{resources.of_hidden._hidden_id}/deep"},
        "as_parameter": upsert | {"endpoint": {"path": "all", "params": {"since": {"type": "incremental"} | CURSOR}}},
        "lagging": upsert | {"endpoint": {"path": "all", "incremental": CURSOR | {"lag": 90000}}},
        "by_number": {
            "max_table_nesting": 0,
            "endpoint": {"path": "all", "incremental": {"cursor_path": "id", "initial_value": 2, "range_start": "open"}},
        },
        "backfill": {
            "max_table_nesting": 0,
            "endpoint": {
                "path": "all",
                "params": {
                    "since": "{incremental.initial_value}",
                    "until": "{incremental.end_value}",
                    "at": "{incremental.last_value}",
                },
                "incremental": CURSOR | {"end_value": "2024-03-04T10:00:00Z", "range_end": "closed"},
            },
        },
    }
    made = compare(silt, api, resources, headers={"X-Seen": "always"})
    assert "hidden" not in made
    assert [len(made[name][1]) for name in ("tickets", "replies", "of_hidden", "backfill")] == [12, 24, 12, 10]


@pytest.mark.parametrize("selected", [True, False])
def test_dlts_cursor_is_taken_over(silt: Silt, api: Api, selected: bool) -> None:
    resources = FAMILY | {"tickets": FAMILY["tickets"] | {"selected": selected}}
    api.grow(*range(1, 9))
    by_dlt(silt, {"base_url": api.url}, resources)
    api.grow(9, 10)
    declare(silt, {"base_url": api.url}, resources, 'pipeline_name = "shop"\ndataset_name = "silt_dataset"\n')
    silt("run")
    silt("run")
    assert api.starts[1:] == ["2024-03-06T10:00:00Z", "2024-03-07T10:00:00Z"]
    assert sorted(row["_tickets_id"] for row in by_delta_rs(silt.path("replies"))) == sorted(2 * [*range(1, 11)])
    assert not selected or sorted(row["id"] for row in by_delta_rs(silt.path("tickets"))) == [*range(1, 11)]


def test_init_check_run_and_diff(silt: Silt, api: Api) -> None:
    api.grow(*range(1, 9))
    assert (
        'next_url_path = "paging.next"' in silt("init", "rest_api", "--url", f"{api.url}/link?since=2024&api_key=k3y-k3y").stdout
    )
    assert "k3y" not in (silt.folder / ".dlt" / "config.toml").read_text()
    checked = silt("check").stdout
    assert "rows in the first page: 3" in checked and "k3y" not in checked
    assert len(api.starts) == 2
    assert 'data_selector = "results"' in (silt.folder / ".dlt" / "config.toml").read_text()
    assert "detected paginator" in silt("run").stdout
    silt("check")
    silt("diff")
    assert len(silt.rows("link")) == 8


def test_init_tells_what_is_left_to_set(silt: Silt, api: Api) -> None:
    api.grow(*range(1, 9))
    assert "--url" in silt("init", "rest_api", code=2).stderr
    assert "paginator" in silt("init", "rest_api", "--url", f"{api.url}/offset").stdout
    assert "credentials" in silt("init", "rest_api", "--url", f"{api.url}/auth/bearer", "--config-dir", "other").stdout
