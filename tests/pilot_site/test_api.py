"""What all routes have in common: their document, and how they refuse."""

import pytest

MEMORY = {"type": "bugfix", "title": "Cents", "narrative": ""}
ODD_EVENT = {"agent": "a", "session": "s", "events": [{"id": 1, "kind": "odd"}]}
BAD_REQUESTS = {
    "broken JSON": ("POST", "/memories", b"{", 400, "body"),
    "not an object": ("POST", "/memories", b"[1]", 422, "title"),
    "huge body": ("POST", "/memories", b"x" * (9 << 20), 413, "limit"),
    "long title": ("POST", "/memories", MEMORY | {"title": "x" * 1001}, 422, "title"),
    "blank title": ("POST", "/memories", MEMORY | {"title": " "}, 422, "title"),
    "huge id": ("POST", "/memories", MEMORY | {"supersedes": [1 << 70]}, 404, "memory"),
    "relative folder": ("POST", "/memories", MEMORY | {"cwd": "shop"}, 422, "cwd"),
    "unknown kind": ("POST", "/evidence", ODD_EVENT, 422, "events.0.kind"),
    "unknown memory": ("GET", "/memories/x", None, 404, "no memory"),
    "unknown evidence": ("GET", "/memories/e9", None, 404, "no evidence"),
    "unknown route": ("GET", "/nothing", None, 404, "openapi"),
    "wrong method": ("PUT", "/search", None, 405, "PUT"),
}


@pytest.fixture
def document(pilot):
    return pilot.ok("GET", "/openapi.json")


@pytest.fixture
def operations(document):
    found = {}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            found[f"{method.upper()} {path}"] = operation
    return found


def names_its_fields(schema, document):
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return names_its_fields(document["components"]["schemas"][name], document)
    choices = schema.get("anyOf") or schema.get("oneOf")
    if choices:
        return all(names_its_fields(choice, document) for choice in choices)
    return "properties" in schema


@pytest.mark.parametrize("case", BAD_REQUESTS)
def test_a_bad_request_names_its_cause(pilot, shop, case):
    method, path, body, status, words = BAD_REQUESTS[case]
    response = pilot.api(method, path, body, cwd=shop)
    assert response.status_code == status
    assert words in response.json()["detail"]


def test_the_document_lists_the_routes(operations):
    assert {"GET /api/v1/search", "PUT /api/v1/knowledge/{id}"} <= operations.keys()


def test_the_document_declares_the_bearer_token_for_every_route(document, operations):
    [(name, scheme)] = document["components"]["securitySchemes"].items()
    assert (scheme["type"], scheme["scheme"]) == ("http", "bearer")
    for route, operation in operations.items():
        assert operation["security"] == [{name: []}], route


def test_every_route_has_a_response_schema(document, operations):
    untyped = []
    for route, operation in operations.items():
        for response in operation["responses"].values():
            schema = response.get("content", {}).get("application/json", {}).get("schema", {})
            if not names_its_fields(schema, document):
                untyped.append(route)
    assert untyped == []


def test_operations_keep_the_ids_by_which_generated_clients_name_them(pilot):
    ids = set()
    for methods in pilot.ok("GET", "/openapi.json")["paths"].values():
        ids.update(operation["operationId"] for operation in methods.values())
    assert ids >= {
        "capture_api_add_evidence",
        "capture_api_get_context",
        "capture_api_wake",
        "knowledge_api_get_concept",
        "knowledge_api_put_concept",
        "memories_api_get_memory",
        "memories_api_get_sharing",
        "memories_api_restore_memory",
        "memories_api_save_memory",
        "memories_api_search",
        "memories_api_set_memory_sharing",
        "memories_api_set_sharing",
        "pilot_site_api_get_status",
        "pilot_site_history_api_erase_session",
        "pilot_site_history_api_forget",
        "pilot_site_history_api_get_session",
        "pilot_site_history_api_get_timeline",
        "pilot_site_history_api_list_sessions",
    }
