"""Routes HTTP requests to the registry. Every user is allowed every verb."""

from typing import Any
from urllib.parse import unquote

import msgspec

from scheduler.model.kind import Resource
from scheduler.model.kinds import POD
from scheduler.simulation.api_server.errors import StatusError
from scheduler.simulation.api_server.listing import list_page
from scheduler.simulation.api_server.messages import Request, Response
from scheduler.simulation.api_server.pod_subresources import bind_pod, evict_pod
from scheduler.simulation.api_server.registry import Registry
from scheduler.simulation.api_server.store import with_metadata
from scheduler.simulation.api_server.watch import Watch

# The release whose behaviour the contract test compares.
_VERSION = {"major": "1", "minor": "34"}
_ACCESS_REVIEWS_PATH = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_SUCCESS = {"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success", "code": 201}


class ApiServer:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        # By API path, such as /apis/apps/v1, and then by plural.
        self._routes: dict[str, dict[str, Resource]] = {}
        for resource in registry.resources.values():
            self._routes.setdefault(resource.api_path, {})[resource.plural] = resource

    def handle_request(self, request: Request) -> Response:
        try:
            return self._route_request(request, msgspec.json.decode(request.body) if request.body else {})
        except StatusError as error:
            return Response(error.code, error.build_status())

    def _route_request(self, request: Request, body: Any) -> Response:
        if request.path == "/version":
            return Response(200, _VERSION)
        if request.path == _ACCESS_REVIEWS_PATH:
            return Response(201, body | {"status": {"allowed": True}})
        parts = [unquote(part) for part in request.path.split("/")]
        prefix_length = 3 if parts[1] == "api" else 4
        resources, parts = self._routes.get("/".join(parts[:prefix_length]), {}), parts[prefix_length:]
        if resources and not parts:
            described = [
                {"name": r.plural, "kind": r.name, "namespaced": r.namespaced} for r in resources.values()
            ]
            return Response(200, {"kind": "APIResourceList", "resources": described})
        namespace = ""
        if len(parts) > 2 and parts[0] == "namespaces":
            _, namespace, *parts = parts
        plural, name, subresource, *_ = *parts, "", "", ""
        if (resource := resources.get(plural)) is None:
            raise StatusError(404, f"the server could not find {request.path}")
        if namespace and request.method in ("POST", "PUT"):
            body = with_metadata(body, namespace=namespace)
        if name:
            return self._serve_object(request, body, resource, f"{namespace}/{name}".lstrip("/"), subresource)
        return self._serve_collection(request, body, resource, namespace)

    def _serve_collection(self, request: Request, body: Any, resource: Resource, namespace: str) -> Response:
        registry = self._registry
        match request.method:
            case "GET" if request.query.get("watch") == "true":
                return Response(
                    200, watch=Watch(registry.clock, registry.store, resource, namespace, request.query)
                )
            case "GET":
                return Response(200, list_page(registry.store, resource, namespace, request.query))
            case "POST":
                return Response(201, registry.create_object(body))
        raise StatusError(405, f"{request.method} {request.path} is not simulated")

    def _serve_object(
        self, request: Request, body: Any, resource: Resource, key: str, subresource: str
    ) -> Response:
        registry = self._registry
        match request.method, subresource:
            case "GET", "" | "status":
                return Response(200, registry.get_object(resource, key))
            case "PUT", "" | "status":
                return Response(200, registry.update_object(resource, body, subresource))
            case "PATCH", "" | "status":
                return Response(
                    200, registry.patch_object(resource, key, body, subresource, request.content_type)
                )
            case "DELETE", "":
                return Response(200, registry.delete_object(resource, key, body))
            case "POST", "binding" if resource is POD:
                bind_pod(registry, key, body)
                return Response(201, _SUCCESS)
            case "POST", "eviction" if resource is POD:
                evict_pod(registry, key, body)
                return Response(201, _SUCCESS)
        raise StatusError(405, f"{request.method} {request.path} is not simulated")
