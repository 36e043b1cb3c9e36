"""The dashboard's tabs. To add one, write a module with a VIEW and list it here."""

from dataclasses import replace

from . import (
    answers,
    budget,
    compare,
    device,
    findings,
    info,
    knobs,
    log,
    models,
    node,
    points,
    scaling,
    timeline,
)
from .scene import Focus, Scene, View

VIEWS = (
    timeline.VIEW,
    scaling.VIEW,
    points.VIEW,
    findings.VIEW,
    knobs.VIEW,
    budget.VIEW,
    models.VIEW,
    answers.VIEW,
    device.VIEW,
    node.VIEW,
    log.VIEW,
    info.VIEW,
    compare.VIEW,
)


def tabs(scene: Scene) -> list[View]:
    return [view for view in VIEWS if view.shown(scene)]


def current(scene: Scene) -> View:
    shown = tabs(scene)
    chosen = [view for view in shown if view.name == scene.focus.view]
    return (chosen or [view for view in shown if view.opens_first(scene)] or shown)[0]


def to_evidence(scene: Scene) -> Focus:
    """The view, series and size that show why the chosen finding was raised."""
    alert, evidence = scene.alert, scene.evidence
    if alert is None or evidence is None:
        return scene.focus
    shown = tabs(scene)
    view = next((view for view in shown if alert.code in view.evidence_for), shown[0])
    series = scene.focus.series if evidence.series is None else evidence.series
    return replace(
        scene.focus, view=view.name, code=alert.code, series=series, size=evidence.size, scroll=0
    )
