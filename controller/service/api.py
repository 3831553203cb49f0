"""The JSON API with its OpenAPI description, the metrics and the dashboard."""

import contextlib
from collections.abc import Callable
from functools import wraps
from ipaddress import ip_address
from typing import Any, TypeVar, get_type_hints

from flask import Response
from flask_openapi3.models.info import Info
from flask_openapi3.openapi import OpenAPI
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel, ValidationError
from werkzeug.exceptions import HTTPException, NotFound

from controller import clock
from controller.config import describe
from controller.service import guard, metrics, overview, schema
from controller.service.core import VERSION, NotKept, Service
from controller.service.exchange import MAX_BODY
from controller.service.incidents import IncidentDetail, IncidentView
from controller.service.tap_recording import TapRecording
from detector.errors import InputError

NEEDS_TOKEN: list[dict[str, list[Any]]] = [{"token": []}]
TOO_DEEP = "the JSON is nested too deeply"
View = TypeVar("View", bound=Callable[..., BaseModel])


def create_app(service: Service, token: str) -> OpenAPI:
    app = OpenAPI(
        __name__,
        info=Info(title="Floodwall", version=VERSION, description=schema.__doc__),
        security_schemes={"token": {"type": "http", "scheme": "bearer"}},
        responses={"default": schema.Problem},
        validation_error_model=schema.Problem,
        validation_error_callback=lambda error: _problem(_describe(error), 422),
        doc_ui=False,
        static_folder="page",
    )
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY
    guard.protect(app, token, service.config.api.host_names)
    app.register_error_handler(HTTPException, lambda error: _problem(error.description, error.code))
    app.register_error_handler(InputError, lambda error: _problem(str(error), 409))
    app.register_error_handler(NotKept, lambda error: _problem(str(error), 507))
    app.register_error_handler(RecursionError, lambda _: _problem(TOO_DEEP, 400))
    _add_api(app, service)
    _add_recording(app, service.recording)

    registry = metrics.registry(service)
    pages: dict[tuple[str, str], Callable[[], Any]] = {
        ("/", "dashboard"): lambda: app.send_static_file("index.html"),
        ("/api/openapi.json", "description"): lambda: app.api_doc,
        ("/metrics", "metrics"): lambda: Response(
            generate_latest(registry), content_type=CONTENT_TYPE_PLAIN_0_0_4
        ),
    }
    for (path, name), page in pages.items():
        app.add_url_rule(path, name, page)
    return app


def _add_api(app: OpenAPI, service: Service) -> None:
    network, defence = service.runtime.network, service.runtime.defence

    def route(method: str, path: str, status: int = 200) -> Callable[[View], View]:
        """The view's return type is the answer's schema."""

        def register(view: View) -> View:
            @wraps(view)
            def answer(**arguments: Any) -> Response:
                service.recorder.record()
                return _json(view(**arguments), status)

            responses = {status: get_type_hints(view)["return"]}
            security = None if method == "get" else NEEDS_TOKEN
            getattr(app, method)(f"/api/{path}", responses=responses, security=security)(answer)
            return view

        return register

    @route("get", "status")
    def status() -> schema.Status:
        """The controller's mode and counts"""
        return service.status()

    @route("get", "switches")
    def switches() -> schema.Switches:
        """Connected switches and their ports"""
        return schema.Switches(overview.switches(network))

    @route("get", "links")
    def links() -> schema.Links:
        """Links between switches"""
        return schema.Links(overview.links(network))

    @route("get", "hosts")
    def hosts(query: schema.Limited) -> schema.Hosts:
        """Hosts with their device guess; those in an open incident first"""
        return schema.Hosts(overview.hosts(network, defence, query.limit))

    @route("get", "traffic")
    def traffic(query: schema.Span) -> schema.TrafficView:
        """Recent packet rates, and when rules came and went"""
        return service.traffic.since(clock.now() - query.seconds)

    @route("get", "incidents")
    def incidents(query: schema.IncidentQuery) -> schema.IncidentPage:
        """A page of the history"""
        with contextlib.suppress(ValueError):  # IPv6 has many spellings
            query = query.model_copy(update={"address": str(ip_address(query.address or ""))})
        return service.history.page(query)

    @route("get", "incidents/<int:id>")
    def incident(path: schema.ById) -> IncidentDetail:
        """An incident with its images"""
        if detail := service.history.detail(path.id):
            return detail
        raise NotFound(f"there is no incident {path.id}")

    @route("get", "rules")
    def rules(query: schema.Limited) -> schema.Rules:
        """Live drop and limit rules, newest first"""
        return schema.Rules(service.rules()[: query.limit])

    @route("post", "rules", status=201)
    def block(body: schema.NewRule) -> schema.Rules:
        """Block or limit traffic, with one rule for each ingress port"""
        return schema.Rules(service.block(body))

    @route("delete", "rules/<int:id>")
    def release(path: schema.ById) -> IncidentView:
        """Remove a rule and end its incident; the detector leaves that traffic alone for a while"""
        if released := service.release(path.id):
            return released
        raise NotFound(f"there is no live rule {path.id}")


def _add_recording(app: OpenAPI, recording: TapRecording) -> None:
    @app.post("/api/recording", security=NEEDS_TOKEN)
    def start_recording() -> dict[str, str]:
        """Start to hold what the tap sees; this lapses if the packets are not taken for 10 s"""
        recording.start(clock.now())
        return {}

    @app.post("/api/recording/packets", security=NEEDS_TOKEN)
    def take_packets() -> Response:
        """Take the held headers, as a NumPy file; Floodwall-Shed counts those that did not fit"""
        rows, shed = recording.take(clock.now())
        return Response(rows, 200, {"Floodwall-Shed": str(shed)}, "application/octet-stream")

    @app.delete("/api/recording", security=NEEDS_TOKEN)
    def stop_recording() -> dict[str, str]:
        """Stop holding packets"""
        recording.stop()
        return {}


def _describe(error: ValidationError) -> str:
    return describe(error, getattr(schema, error.title))


def _json(model: BaseModel, status: int) -> Response:
    return Response(model.model_dump_json(), status, mimetype="application/json")


def _problem(text: str, status: int) -> Response:
    return _json(schema.Problem(error=text), status)
