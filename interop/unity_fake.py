"""A Unity Catalog in memory. The models of Unity's own client parse each request, and it refuses what the open server does."""

import json
import re
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit

from servers import HOST
from unitycatalog.client import CreateSchema, CreateTable, UpdatePermissions
from unitycatalog.delta.internal.serde import delta_data_type_module  # noqa: F401  It teaches the models types such as "long".
from unitycatalog.delta.models.delta_assert_table_uuid import DeltaAssertTableUUID
from unitycatalog.delta.models.delta_data_type import DeltaDataType
from unitycatalog.delta.models.delta_set_partition_columns_update import DeltaSetPartitionColumnsUpdate
from unitycatalog.delta.models.delta_set_schema_update import DeltaSetSchemaUpdate

API = "/api/2.1/unity-catalog"
TOKEN = "dapi-interop-token"

Json = dict[str, Any]


class Refusal(Exception):
    """Its arguments are the status and the error's code."""


def found(things: dict[str, Json], name: str) -> Json:
    if name not in things:
        raise Refusal(404, "NOT_FOUND")
    return things[name]


def add(things: dict[str, Json], name: str, thing: Json, taken: str) -> Json:
    if not re.fullmatch(r"[\w@-]{1,255}", thing["name"], re.ASCII):
        raise Refusal(400, "INVALID_ARGUMENT")
    if name in things:
        raise Refusal(400, taken)
    things[name] = thing
    return thing


class Unity(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__((HOST, 0), Handler)
        self.uri = f"http://{HOST}:{self.server_port}"
        self.has_delta_api = False
        self.catalogs: dict[str, Json] = {"main": {"name": "main"}}
        self.schemas: dict[str, Json] = {}
        self.tables: dict[str, Json] = {}
        self.grants: dict[str, Json] = {}
        self.requests = 0
        # The parsed requests to change a table in place.
        self.updates: list[Any] = []

    def answer(self, method: str, path: list[str], body: Json) -> Json:
        match method, path:
            case "GET", ["catalogs" | "schemas" | "tables" as kind, name]:
                return found(getattr(self, kind), name)
            case "POST", ["schemas"]:
                schema = CreateSchema.from_dict(body).to_dict()
                found(self.catalogs, schema["catalog_name"])
                return add(self.schemas, "{catalog_name}.{name}".format_map(schema), schema, "SCHEMA_ALREADY_EXISTS")
            case "POST", ["tables"]:
                return self.create_table(CreateTable.from_dict(body).to_dict())
            case "DELETE", ["tables", name]:
                found(self.tables, name)
                del self.tables[name], self.grants[name]
                return {}
            case "GET" | "PATCH", ["permissions", "table", name]:
                grants = found(self.grants, name)
                for change in UpdatePermissions.from_dict(body).changes if body else []:
                    grants[change.principal] = [privilege.value for privilege in change.add]
                return {"privilege_assignments": [{"principal": who, "privileges": what} for who, what in grants.items()]}
            case "POST", ["delta", "v1", "catalogs", catalog, "schemas", schema, "tables", name] if self.has_delta_api:
                return self.update_table(found(self.tables, f"{catalog}.{schema}.{name}"), body)
        raise Refusal(404, "NOT_FOUND")

    def update_table(self, table: Json, body: Json) -> Json:
        # The client's from_dict for the whole request drops the members of its parts, so they are parsed one by one.
        (requirement,) = [each for each in body["requirements"] if each["type"] == "assert-table-uuid"]
        if DeltaAssertTableUUID.model_validate(requirement).uuid != table["table_id"]:
            raise Refusal(409, "ABORTED")
        updates = {update["action"]: update for update in body["updates"]}
        columns = updates["set-columns"] | {"columns": DeltaDataType.from_dict(updates["set-columns"]["columns"])}
        partitions = DeltaSetPartitionColumnsUpdate.model_validate(updates["set-partition-columns"])
        self.updates.append((DeltaSetSchemaUpdate.model_validate(columns), partitions))
        return {}

    def create_table(self, table: Json) -> Json:
        found(self.schemas, "{catalog_name}.{schema_name}".format_map(table))
        for column in table["columns"]:
            field = json.loads(column["type_json"])
            if (field["name"], field["nullable"], type(field["metadata"])) != (column["name"], column["nullable"], dict):
                raise Refusal(400, "INVALID_ARGUMENT")
        name = "{catalog_name}.{schema_name}.{name}".format_map(table)
        table = add(self.tables, name, table | {"table_id": str(uuid.uuid4())}, "TABLE_ALREADY_EXISTS")
        self.grants[name] = {}
        return table


class Handler(BaseHTTPRequestHandler):
    server: Unity

    def do_GET(self) -> None:
        self.server.requests += 1
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        path = [unquote(part) for part in urlsplit(self.path).path.removeprefix(API + "/").split("/")]
        try:
            if self.headers["Authorization"] != f"Bearer {TOKEN}":
                raise Refusal(401, "UNAUTHENTICATED")
            status, answer = 200, self.server.answer(self.command, path, body)
        except Refusal as refusal:
            # A careless server repeats what it was sent.
            status, answer = refusal.args[0], {"error_code": refusal.args[1], "message": self.headers["Authorization"]}
        except ValueError as error:
            status, answer = 400, {"error_code": "INVALID_ARGUMENT", "message": " ".join(str(error).split())}
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_: object) -> None:
        pass
